#include "agent/daemon/slot_table.h"

#include <sys/stat.h>

#include <algorithm>
#include <cmath>

#include "agent/daemon/clock.h"
#include "probes/base/log.h"

namespace startd::daemon {
namespace {

constexpr std::chrono::seconds kSettleLimit{2};
constexpr std::int64_t kLeastFreeDiskKib = 1024;

std::string fault_of_folder(const std::string& folder, std::int64_t free_kib) {
  struct stat info {};
  if (stat(folder.c_str(), &info) != 0) {
    return fail_errno("cannot use the EXECUTE folder {}", folder).message +
           "; create it, or run 'agent reconfig'";
  }
  return free_kib < kLeastFreeDiskKib ? fmt::format("the disk of the EXECUTE folder {} is full", folder) : "";
}

}  // namespace

SlotTable::SlotTable(Services& services, const slots::Abilities& abilities, Events events)
    : services_(services),
      events_(std::move(events)),
      manager_(services.node.layout),
      builder_(services.node.machine, services.node.settings, *services.node.layout, abilities, readings_),
      last_poll_(now().uptime),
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

Result<Slot*> SlotTable::admit(Result<slots::Grant> grant) {
  if (!grant) return grant.error();
  Slot& slot = slot_named(grant->allocation.name);
  log::debug("{}: gets CPUs {}: {}", slot.name, grant->allocation.cpus.to_string(), grant->why);
  allocations_changed(slot.name, grant->moves);
  return &slot;
}

Result<Slot*> SlotTable::carve(const Slot& parent, const slots::Request& request) {
  return admit(manager_.carve(parent.name, request));
}

Result<Slot*> SlotTable::occupy(const Slot& slot) { return admit(manager_.occupy(slot.name)); }

Result<Slot*> SlotTable::take(const slots::Request& request) { return admit(manager_.take(request)); }

Result<Slot*> SlotTable::restore(const Fields& record) {
  slots::Allocation allocation =
      TRY(slots::Allocation::from_fields(TRY(Fields::decode(record.text("allocation")))));
  const policy::SlotState state =
      TRY(policy::SlotState::from_fields(TRY(Fields::decode(record.text("state")))));
  const std::string name = allocation.name;
  TRY(manager_.restore(std::move(allocation)));
  Slot& slot = slot_named(name);
  slot.state = state;
  return &slot;
}

Fields SlotTable::record_of(const Slot& slot) const {
  Fields record;
  record.add("allocation", manager_.find(slot.name)->to_fields().encode())
      .add("state", slot.state.to_fields().encode());
  return record;
}

void SlotTable::give_back(Slot& slot) {
  const std::string name = slot.name;
  const slots::SlotSpec* spec = manager_.spec_of(name);
  const std::vector<slots::Move> moves = manager_.release(name);
  if (spec == nullptr || spec->name != name) {
    slots_.erase(name);
    events_.changed(name, Change::urgent);
  }
  allocations_changed(spec != nullptr ? spec->name : name, moves);
  repair();
}

void SlotTable::allocations_changed(const std::string& name, const std::vector<slots::Move>& moves) {
  if (Slot* slot = find(name)) touch(*slot, Change::urgent);
  for (const slots::Move& move : moves) {
    Slot& moved = slots_.at(move.slot);
    log::debug("{}: moves to CPUs {}", moved.name, move.cpus.to_string());
    touch(moved, Change::routine);
    if (moved.tenant) moved.tenant->assign_cpus(cpus_of(moved));
  }
  const bool lends = services_.node.settings.cpus.lend_idle;
  const CpuSet idle = lends ? manager_.idle_cpus() : CpuSet();
  for (const slots::Allocation& allocation : manager_.allocations()) {
    if (!lends && !allocation.backfill) continue;
    Slot& slot = slots_.at(allocation.name);
    if (lends && slot.tenant) slot.tenant->assign_cpus({allocation.cpus, idle});
    if (allocation.backfill) touch(slot, Change::routine);
  }
  for (const slots::SlotSpec& spec : manager_.layout().slots) {
    if (spec.backfill) touch(slots_.at(spec.name), Change::urgent);
  }
}

guard::CpuAssignment SlotTable::cpus_of(const Slot& slot) const {
  return {manager_.find(slot.name)->cpus,
          services_.node.settings.cpus.lend_idle ? manager_.idle_cpus() : CpuSet()};
}

void SlotTable::repair() {
  const slots::Repairs repairs = manager_.repair();
  for (const slots::Move& move : repairs.moves)
    log::info("{}: now has CPUs {}", move.slot, move.cpus.to_string());
  if (!repairs.moves.empty()) allocations_changed(repairs.moves.front().slot, repairs.moves);
  for (const slots::Stranded& stranded : repairs.stranded) {
    Slot& slot = slots_.at(stranded.slot);
    slot.state.kill(now().uptime, {stranded.reason, policy::Cause::node_fault});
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
  slot.ad.reset();
  longest_retirement_.reset();
  if (change != Change::unadvertised) {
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
  return std::ranges::none_of(slots_, [](const auto& entry) {
    return entry.second.tenant && !entry.second.state.accepted_while_draining();
  });
}

void SlotTable::poll(slots::Readings readings) {
  const policy::Seconds uptime = now().uptime;
  double job_load = 0;
  for (const auto& [name, slot] : slots_) job_load += slot.tenant ? slot.tenant->load() : 0;
  // Decays as the kernel's one-minute average does, so that a job that has ended is not taken for the owner.
  const double kept = std::exp(-static_cast<double>(uptime - std::exchange(last_poll_, uptime)) / 60);
  readings.job_load =
      std::min(std::lerp(job_load, readings_.job_load, kept), readings.load.value_or(job_load));
  readings_ = std::move(readings);
  builder_.set_readings(readings_);
  share_outside_load(readings_.load.value_or(0) - readings_.job_load);
  summary_.reset();
  longest_retirement_.reset();
  check_folders();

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
    slot->outside_load =
        std::max(0.0, slot == order.back() ? load : std::min(load, static_cast<double>(cpus)));
    load -= slot->outside_load;
  }
}

void SlotTable::check_folders() {
  std::string fault;
  for (const auto& [folder, free_kib] : readings_.free_disk_kib) {
    if (fault.empty()) fault = fault_of_folder(folder, free_kib);
  }
  set_fault(FaultSource::folders, std::move(fault));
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
    if (slot.tenant) slot.tenant->assign_cpus(cpus_of(slot));
  }
  touch_all(Change::urgent);
}

}  // namespace startd::daemon
