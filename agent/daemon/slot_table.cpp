#include "agent/daemon/slot_table.h"

#include <algorithm>
#include <cmath>

#include "agent/daemon/clock.h"
#include "agent/node/job_guard.h"
#include "probes/base/field_list.h"
#include "probes/base/log.h"
#include "probes/host/allowance.h"

namespace startd::daemon {
namespace {

constexpr std::chrono::seconds kSettleLimit{2};
constexpr const char* kLoadRecord = "load";
constexpr double kLoadWorthStoring = 0.1;

struct StoredSlot {
  slots::Allocation allocation;
  policy::SlotState state{0};
  CpuStory cpu_story;
};

constexpr auto kStoredSlotFields = [](auto& slot, auto& field) {
  field("allocation", slot.allocation);
  field("state", slot.state);
  CpuStory::kFields(slot.cpu_story, field);
};

constexpr auto kJobLoadFields = [](auto& load, auto& field) {
  field("average", load.average);
  field("at", load.at);
};

}  // namespace

SlotTable::SlotTable(Services& services, const slots::Abilities& abilities, Events events)
    : services_(services),
      events_(std::move(events)),
      manager_(services.node.layout),
      builder_(services.node.machine, services.node.settings, *services.node.layout, abilities, readings_),
      cron_(services.loop, services.records, [this] { touch_all(Change::urgent); }),
      disks_(services.loop, [this] { on_disks_changed(); }),
      review_(services.loop, [this] { review(); }),
      settle_(services.loop,
              [this] {
                const auto settled = [](const auto& entry) {
                  return !entry.second.tenant || entry.second.tenant->has_settled();
                };
                if (!waiters_.empty() && std::ranges::all_of(slots_, settled)) run_waiters();
              }),
      settle_limit_(services.loop, kSettleLimit, [this] { run_waiters(); }) {
  for (const std::string& name : manager_.slot_names()) slot_named(name);
}

const config::SlotSettings& SlotTable::settings_of(const Slot& slot) const {
  const slots::SlotSpec* spec = manager_.spec_of(slot.name);
  return spec != nullptr ? spec->settings : services_.node.settings.any_slot;
}

Slot* SlotTable::find(std::string_view name) {
  const std::string short_name(name.substr(0, name.find('@')));
  const auto found = slots_.find(short_name);
  const bool is_ours = name == short_name || equals_nocase(name, builder_.full_name(short_name));
  return found != slots_.end() && is_ours ? &found->second : nullptr;
}

bool SlotTable::policy_is_passive() const {
  return std::ranges::all_of(manager_.layout().slots, [](const slots::SlotSpec& spec) {
    return policy::is_passive(spec.settings.policy);
  });
}

Slot& SlotTable::slot_named(const std::string& name) {
  return slots_.try_emplace(name, Slot{name, policy::SlotState(now().uptime)}).first->second;
}

Result<Slot*> SlotTable::admit(const std::function<Result<slots::Grant>()>& choose) {
  const node::HostClaims::Turn turn(host_claims_);
  manager_.set_neighbours(host_claims_.of_others());
  manager_.set_crossing_facts(node::crossing_facts(services_.node));
  const Result<slots::Grant> grant = choose();
  if (!grant) return grant.error();
  Slot& slot = slot_named(grant->allocation.name);
  log::debug("{}: gets CPUs {}: {}", slot.name, grant->allocation.cpus.to_string(), grant->why);
  slot.cpu_story.begin({.cpus = grant->allocation.cpus, .why = grant->why});
  allocations_changed(slot.name, grant->moves, "to make room for a new job");
  return &slot;
}

Result<Slot*> SlotTable::carve(const Slot& parent, const slots::Request& request) {
  return admit([&] { return manager_.carve(parent.name, request); });
}

Result<Slot*> SlotTable::occupy(const Slot& slot) {
  return admit([&] { return manager_.occupy(slot.name); });
}

Result<Slot*> SlotTable::take(const slots::Request& request) {
  return admit([&] { return manager_.take(request); });
}

Result<Slot*> SlotTable::restore(const Fields& record) {
  StoredSlot stored = TRY(read_fields<StoredSlot>(record, kStoredSlotFields));
  Slot* slot = TRY(restore(std::move(stored.allocation), stored.state));
  slot->cpu_story = std::move(stored.cpu_story);
  return slot;
}

Result<Slot*> SlotTable::restore(slots::Allocation allocation, const policy::SlotState& state) {
  const std::string name = allocation.name;
  TRY(manager_.restore(std::move(allocation)));
  Slot& slot = slot_named(name);
  slot.state = state;
  slot.outlived_layout = true;
  return &slot;
}

Result<slots::Allocation> SlotTable::allocation_in(const Fields& record) {
  return TRY(read_fields<StoredSlot>(record, kStoredSlotFields)).allocation;
}

Fields SlotTable::record_of(const Slot& slot) const {
  return write_fields(StoredSlot{*manager_.find(slot.name), slot.state, slot.cpu_story}, kStoredSlotFields);
}

void SlotTable::take_over(const std::vector<Record>& records) {
  job_load_ = {};
  for (const auto& [name, record] : records) {
    if (name == kLoadRecord) job_load_ = read_fields<JobLoad>(record, kJobLoadFields).value_or({});
    if (name == UseMeter::kRecord) (void)use_.restore(record);
    if (const Result<> read = name == CronAds::kRecord ? cron_.restore(record) : Result<>(); !read)
      services_.records.set_aside(name, read.error());
  }
  stored_job_load_ = job_load_.average;
  cron_.configure(services_.node.settings.cron.jobs, has_tenants());
  repair();
  is_taking_over_ = has_tenants();
  poll(readings_);
  touch_all(Change::urgent);
  if (!is_taking_over_) return;
  when_settled(lifetime_.watch(), [this] {
    is_taking_over_ = false;
    poll(readings_);
    for (auto& [name, slot] : slots_) {
      if (slot.tenant) slot.tenant->sample();
    }
    touch_all(Change::urgent);
  });
}

void SlotTable::give_back(Slot& slot) {
  const std::string name = slot.name;
  const slots::SlotSpec* spec = manager_.spec_of(name);
  std::vector<std::pair<const slots::SlotSpec*, slots::Resources>> offered;
  if (std::exchange(slot.outlived_layout, false)) {
    for (const slots::SlotSpec& other : manager_.layout().slots)
      offered.emplace_back(&other, manager_.unclaimed(other).resources);
  }
  manager_.set_neighbours(host_claims_.of_others());
  const std::vector<slots::Move> moves = manager_.release(name);
  for (const auto& [other, before] : offered) {
    if (manager_.unclaimed(*other).resources != before) touch(slots_.at(other->name), Change::urgent);
  }
  if (spec == nullptr || spec->name != name) {
    slots_.erase(name);
    events_.changed(name, Change::urgent);
  }
  allocations_changed(spec != nullptr ? spec->name : name, moves, "after another job had ended");
  repair();
}

void SlotTable::leave_shared_cpus() {
  const node::HostClaims::Turn turn(host_claims_);
  manager_.set_neighbours(host_claims_.of_others());
  const std::vector<slots::Move> moves = manager_.leave_shared_cpus();
  if (!moves.empty()) allocations_changed(moves.front().slot, moves, "away from another agent's job");
}

void SlotTable::allocations_changed(const std::string& name, const std::vector<slots::Move>& moves,
                                    std::string_view why) {
  host_claims_.claim(manager_.held_cpus());
  if (Slot* slot = find(name)) touch(*slot, Change::urgent);
  for (const slots::Move& move : moves) {
    Slot& moved = slots_.at(move.slot);
    log::debug("{}: moves to CPUs {}{}", moved.name, move.cpus.to_string(),
               move.crosses ? " on another NUMA node" : "");
    moved.cpu_story.note_move({now().wall, move.cpus, std::string(why)});
    touch(moved, Change::routine);
    if (moved.tenant) moved.tenant->assign_cpus(cpus_of(moved));
  }
  const bool lends = services_.node.settings.cpus.lend_idle;
  const CpuSet idle = lends ? manager_.idle_cpus() : CpuSet();
  for (const slots::Allocation& allocation : manager_.allocations()) {
    if (!lends && !allocation.backfill) continue;
    Slot& slot = slots_.at(allocation.name);
    if (lends && slot.tenant)
      slot.tenant->assign_cpus({allocation.cpus, idle, slots::home_node(manager_.layout(), allocation)});
    if (allocation.backfill) touch(slot, Change::routine);
  }
  for (const slots::SlotSpec& spec : manager_.layout().slots) {
    if (spec.backfill) touch(slots_.at(spec.name), Change::urgent);
  }
}

guard::CpuAssignment SlotTable::cpus_of(const Slot& slot) const {
  const slots::Allocation& held = *manager_.find(slot.name);
  return {held.cpus, services_.node.settings.cpus.lend_idle ? manager_.idle_cpus() : CpuSet(),
          slots::home_node(manager_.layout(), held)};
}

void SlotTable::repair() {
  const slots::Repairs repairs = manager_.repair();
  host_claims_.claim(manager_.held_cpus());
  for (const slots::Move& move : repairs.moves)
    log::info("{}: now has CPUs {}", move.slot, move.cpus.to_string());
  if (!repairs.moves.empty())
    allocations_changed(repairs.moves.front().slot, repairs.moves,
                        "since the node's CPUs or slots had changed");
  for (const slots::Stranded& stranded : repairs.stranded) {
    Slot& slot = slots_.at(stranded.slot);
    const std::string reason =
        probes::online_cpus().intersects(stranded.lost_cpus)
            ? fmt::format("its CPUs ({}) were taken from the agent, and no other is free",
                          stranded.lost_cpus.to_string())
            : stranded.reason;
    slot.state.kill(now().uptime, {reason, policy::Cause::node_fault});
    touch(slot, Change::urgent);
  }
}

void SlotTable::when_settled(loop::Lifetime::Watch caller, std::function<void()> then) {
  if (waiters_.empty()) settle_limit_.restart(kSettleLimit);
  waiters_.push_back({std::move(caller), std::move(then)});
  settle_.schedule();
}

void SlotTable::run_waiters() {
  settle_limit_.cancel();
  for (const Waiter& waiter : std::exchange(waiters_, {})) {
    if (waiter.caller) waiter.then();
  }
}

void SlotTable::touch(Slot& slot, Change change) {
  slot.ad_lacks_figures = true;
  longest_retirement_.reset();
  if (change != Change::unadvertised) {
    slot.ad.reset();
    summary_.reset();
    events_.changed(slot.name, change);
    to_review_.insert(slot.name);
    review_.schedule();
  }
  const slots::SlotSpec* spec = manager_.spec_of(slot.name);
  if (spec == nullptr || spec->name == slot.name) return;
  // A parent's ad lists its children.
  slots_.at(spec->name).ad.reset();
  if (change != Change::unadvertised) events_.changed(spec->name, change);
}

void SlotTable::touch_all(Change change) {
  for (auto& [name, slot] : slots_) touch(slot, change);
}

void SlotTable::advance(Slot& slot) {
  const policy::State before = slot.state.state();
  if (slot.state.advance(situation(slot))) {
    const policy::State state = slot.state.state();
    // That every claim ends by way of Preempting is no news.
    if (!slot.state.claim_is_over()) {
      log::info("{}: {}/{}{}", slot.name, to_string(state), to_string(slot.state.activity()),
                state == policy::State::preempting ? ": " + slot.state.eviction().reason : "");
    }
    touch(slot, state == before ? Change::routine : Change::urgent);
  }
  if (const std::optional<policy::Seconds> kill_time = slot.state.kill_time()) {
    const std::chrono::seconds delay(std::max<policy::Seconds>(*kill_time - now().uptime, 0));
    kill_timers_[slot.name] = loop::Timer(services_.loop, delay, [this, name = slot.name] {
      to_review_.insert(name);
      review_.schedule();
    });
  } else {
    kill_timers_.erase(slot.name);
  }
}

void SlotTable::review() {
  const bool was_drained = status_.drain && drain_is_complete();
  for (const std::string& name : std::exchange(to_review_, {})) {
    Slot* slot = find(name);
    if (slot == nullptr) continue;
    advance(*slot);
    if (!slot->tenant) continue;
    slot->tenant->follow_state();
    if (!slot->state.claim_is_over()) continue;
    slot->tenant->leave();
    slot->tenant.reset();
    slot->state.end_claim(now().uptime);
    touch(*slot, Change::urgent);
    events_.vacated(*slot);
    if (!slot->tenant) give_back(*slot);
    check_settled();
  }
  if (status_.drain && !was_drained && drain_is_complete()) touch_all(Change::urgent);
  events_.reviewed();
}

bool SlotTable::drain_is_complete() const {
  if (status_.drain && status_.drain->until > now().wall) return false;
  return std::ranges::none_of(slots_, [](const auto& entry) {
    return entry.second.tenant && !entry.second.state.accepted_while_draining();
  });
}

// Decays as the kernel's one-minute average does, so that a job that has ended is not taken for the owner.
void SlotTable::follow_job_load() {
  const std::optional<double>& machine_load = readings_.load;
  if (is_taking_over_) {
    readings_.job_load = job_load_.at ? job_load_.average : machine_load.value_or(0);
    return;
  }
  const policy::Seconds uptime = now().uptime;
  double present = 0;
  for (const auto& [name, slot] : slots_) present += slot.tenant ? slot.tenant->load() : 0;
  const double kept = job_load_.at ? std::exp(static_cast<double>(*job_load_.at - uptime) / 60) : 0;
  readings_.job_load = std::min(std::lerp(present, job_load_.average, kept), machine_load.value_or(present));
  job_load_ = {readings_.job_load, uptime};
  if (std::abs(job_load_.average - stored_job_load_) < kLoadWorthStoring) return;
  stored_job_load_ = job_load_.average;
  (void)services_.records.save(kLoadRecord, write_fields(job_load_, kJobLoadFields).add("kind", kLoadRecord));
}

void SlotTable::poll(slots::Readings readings) {
  status_.own_usage.measure(now());
  status_.jobs.forget_before(now().uptime - services_.node.settings.timing.statistics_window);
  readings_ = std::move(readings);
  readings_.free_disk_kib = disks_.free_kib();
  follow_job_load();
  builder_.set_readings(readings_);
  share_outside_load(readings_.load.value_or(0) - readings_.job_load);
  summary_.reset();
  longest_retirement_.reset();
  disks_.refresh(manager_.layout());
  follow_disk_promises();
  set_fault(FaultSource::folders, disks_.fault());
  if (has_tenants()) leave_shared_cpus();

  const bool passive = policy_is_passive();
  for (auto& [name, slot] : slots_) {
    slot.ad.reset();
    // Under a passive policy nothing but an event changes these, which keeps a full node quiet.
    const bool at_rest = slot.state.activity() == policy::Activity::busy || !slot.tenant;
    if (passive && at_rest) continue;
    if (slot.tenant && !passive) slot.tenant->sample();
    to_review_.insert(name);
  }
  review_.schedule();
}

// As in HTCondor, slots without a claim take the blame first, so that as few jobs as possible are disturbed.
void SlotTable::share_outside_load(double load) {
  std::vector<Slot*> order;
  for (const std::string& name : manager_.slot_names()) order.push_back(&slots_.at(name));
  std::ranges::stable_sort(order, {}, [](const Slot* slot) { return slot->state.state(); });
  for (Slot* slot : order) {
    const slots::Allocation* held = manager_.find(slot->name);
    const std::int64_t cpus = held != nullptr
                                  ? held->resources.cpus
                                  : manager_.unclaimed(*manager_.spec_of(slot->name)).resources.cpus;
    slot->outside_load = slots::share_of_load(load, cpus, slot == order.back());
    load -= slot->outside_load;
  }
}

void SlotTable::note_cache_use(const job::CacheUse& use) {
  if (use.hits == 0 && use.misses == 0) return;
  status_.input_cache.hits += use.hits;
  status_.input_cache.hit_bytes += use.hit_bytes;
  status_.input_cache.misses += use.misses;
  if (use.misses > 0) disks_.refresh(manager_.layout());
  touch_all(Change::unadvertised);
}

void SlotTable::set_fault(FaultSource source, std::string fault) {
  if (fault.empty()) {
    faults_.erase(source);
  } else {
    faults_[source] = std::move(fault);
  }
  const std::string first = faults_.empty() ? "" : faults_.begin()->second;
  if (std::exchange(status_.fault, first) == first) return;
  first.empty() ? log::info("the node takes jobs again") : log::error("the node takes no jobs: {}", first);
  touch_all(Change::urgent);
}

void SlotTable::rebuild(const slots::Abilities& abilities) {
  const node::Node& node = services_.node;
  slots::SlotManager manager(node.layout);
  for (const slots::Allocation& allocation : manager_.allocations()) (void)manager.restore(allocation);
  manager_ = std::move(manager);
  builder_ = slots::AdBuilder(node.machine, node.settings, *node.layout, abilities, readings_);

  const std::vector<std::string> names = manager_.slot_names();
  for (const std::string& name : names) slot_named(name);
  std::vector<std::string> gone;
  for (const auto& [name, slot] : slots_) {
    if (std::ranges::count(names, name) == 0) gone.push_back(name);
  }
  for (const std::string& name : gone) {
    slots_.erase(name);
    events_.changed(name, Change::urgent);
  }
  repair();
  for (auto& [name, slot] : slots_) {
    slot.outlived_layout = slot.tenant != nullptr;
    if (slot.tenant) slot.tenant->assign_cpus(cpus_of(slot));
  }
  cron_.configure(node.settings.cron.jobs, has_tenants());
  use_.configure(node.settings.cron.jobs);
  touch_all(Change::urgent);
}

}  // namespace startd::daemon
