#include "agent/local/ledger_slots.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "agent/guard/process.h"
#include "agent/guard/process_tree.h"
#include "agent/local/ledger.h"
#include "agent/node/host_claims.h"
#include "agent/node/job_guard.h"
#include "probes/base/log.h"

namespace startd::local {
namespace {

constexpr std::size_t kMaxRecordedCommandBytes = 1024;
constexpr int kMoveTimeoutMilliseconds = 10'000;
// Only for when a run cannot be watched, for lack of descriptors or because its job will not die.
constexpr int kRetryMilliseconds = 1000;

std::string describe_layout(const slots::Layout& layout) {
  std::string text = std::to_string(static_cast<int>(layout.unit));
  for (const slots::SlotSpec& slot : layout.slots) {
    text += fmt::format(" {}:{}:{}:{}", slot.name, slot.partitionable, slot.resources.cpus,
                        slot.cpus.to_string());
  }
  return fmt::format("{:x}", std::hash<std::string>()(text));
}

std::vector<std::string> shortened_command(const std::vector<std::string>& command) {
  std::vector<std::string> words;
  std::size_t room = kMaxRecordedCommandBytes;
  for (const std::string& word : command) {
    if (room == 0) break;
    words.push_back(word.substr(0, room));
    room -= std::min(room, word.size() + 1);
  }
  return words;
}

// The run whose job we are part of. Its watcher adopts orphans, so it is always among our ancestors.
std::string find_outer_run(const Ledger& ledger, const LedgerEntries& entries) {
  std::set<pid_t> seen;
  for (pid_t pid = getppid(); pid > 0 && !entries.empty() && seen.insert(pid).second;
       pid = guard::parent_of(pid)) {
    for (const LedgerEntry& entry : entries) {
      if (entry.pid == pid && entry.slot && ledger.is_alive(entry.id)) return entry.id;
    }
  }
  return {};
}

// The last run before `entry` that waits for any of the same CPUs.
const LedgerEntry* waiter_ahead_of(const LedgerEntries& entries, const LedgerEntry& entry) {
  for (std::size_t i = &entry - entries.data(); i-- > 0;) {
    const LedgerEntry& other = entries[i];
    if (!other.slot && other.outer_id == entry.outer_id && other.offered.intersects(entry.offered))
      return &other;
  }
  return nullptr;
}

// One change of the ledger, on behalf of one run. The caller holds the lock.
class LedgerChange {
 public:
  LedgerChange(const node::Node& node, const Ledger& ledger, const LedgerEntry& self, LedgerEntries entries,
               node::HostClaims& claims)
      : node_(node),
        ledger_(ledger),
        self_(self),
        entries_(std::move(entries)),
        manager_(node.layout),
        claims_(claims),
        turn_(claims) {
    manager_.set_neighbours(claims.of_others());
    manager_.set_crossing_facts(node::crossing_facts(node));
    before_ = assignments();
    for (const LedgerEntry& entry : entries_) {
      if (entry.slot && is_rival(entry)) (void)manager_.restore(seen_from_here(entry));
    }
    drop_dead_runs();
  }

  slots::SlotManager& manager() { return manager_; }
  const LedgerEntries& entries() const { return entries_; }
  bool is_rival(const LedgerEntry& entry) const { return entry.outer_id == self_.outer_id; }

  LedgerEntry& own_entry() {
    const auto found = std::ranges::find(entries_, self_.id, &LedgerEntry::id);
    return found != entries_.end() ? *found : entries_.emplace_back(self_);
  }

  void leave_queue() {
    std::erase_if(entries_, [this](const LedgerEntry& entry) { return entry.id == self_.id; });
  }

  // Pokes first: if we are killed in between, the others find nothing new, instead of missing something.
  Result<> commit() {
    manager_.leave_shared_cpus();
    update_cpus();
    const auto own = std::ranges::find(entries_, self_.id, &LedgerEntry::id);
    claims_.claim(own != entries_.end() ? assignment_of(*own).own : CpuSet());
    const bool changed = assignments() != before_;
    for (const LedgerEntry& entry : entries_) {
      if (!changed || (entry.id == self_.id && before_[entry.id].own.empty())) continue;
      const bool is_concerned = entry.slot ? assignment_of(entry) != before_[entry.id]
                                           : waiter_ahead_of(entries_, entry) == nullptr;
      if (is_concerned) ledger_.poke(entry.id);
    }
    return ledger_.save(entries_);
  }

 private:
  static guard::CpuAssignment assignment_of(const LedgerEntry& entry) {
    return {entry.slot ? entry.slot->cpus : CpuSet(), entry.borrowed};
  }

  std::map<std::string, guard::CpuAssignment> assignments() const {
    std::map<std::string, guard::CpuAssignment> by_run;
    for (const LedgerEntry& entry : entries_) by_run[entry.id] = assignment_of(entry);
    return by_run;
  }

  bool shares_layout(const LedgerEntry& entry) const {
    return is_rival(entry) && entry.layout == self_.layout;
  }

  // A run with another affinity or configuration has slots that mean nothing here. What it holds of our
  // machine is taken, and it is never moved.
  slots::Allocation seen_from_here(const LedgerEntry& entry) const {
    if (shares_layout(entry)) return *entry.slot;
    slots::Allocation held{.name = entry.id,
                           .resources = entry.slot->resources,
                           .devices = entry.slot->devices,
                           .cpus = entry.slot->cpus & self_.offered};
    held.resources.cpus = placement::Placer(node_.layout->topology, node_.layout->unit).count(held.cpus);
    return held;
  }

  void drop_dead_runs() {
    std::erase_if(entries_, [this](const LedgerEntry& entry) {
      if (ledger_.is_alive(entry.id) || !ledger_.end_remains(entry.id)) return false;
      ledger_.remove_files(entry.id);
      if (entry.slot && is_rival(entry)) manager_.release(shares_layout(entry) ? entry.slot->name : entry.id);
      return true;
    });
  }

  void update_cpus() {
    std::map<std::string, CpuSet> held;  // by outer run
    for (LedgerEntry& entry : entries_) {
      if (!entry.slot) continue;
      if (const slots::Allocation* now = shares_layout(entry) ? manager_.find(entry.slot->name) : nullptr) {
        // Our ids for its GPUs may mean others, or none, to the next run.
        slots::DeviceIds devices = std::move(entry.slot->devices);
        entry.slot = *now;
        entry.slot->devices = std::move(devices);
      }
      held[entry.outer_id] |= entry.slot->cpus;
    }
    for (LedgerEntry& entry : entries_) {
      entry.borrowed = entry.slot && entry.borrows ? entry.offered - held[entry.outer_id] : CpuSet();
    }
  }

  const node::Node& node_;
  const Ledger& ledger_;
  const LedgerEntry& self_;
  LedgerEntries entries_;
  std::map<std::string, guard::CpuAssignment> before_;
  slots::SlotManager manager_;
  node::HostClaims& claims_;
  node::HostClaims::Turn turn_;
};

// What keeps a run from starting: the reason, and the runs whose end would change that.
struct Obstacle {
  std::string reason;
  std::vector<std::string> runs;
};

class LedgerHold final : public SlotHold {
 public:
  LedgerHold(const node::Node& node, Ledger ledger, LedgerEntry self)
      : node_(node), ledger_(std::move(ledger)), self_(std::move(self)), claims_(ledger_.identity()) {}

  // Fills `grant`, or says what is in the way.
  Result<std::optional<Obstacle>> try_to_take(const RunRequest& request, SlotGrant& grant) {
    const Ledger::Lock lock(ledger_);
    LedgerEntries entries = TRY(ledger_.load());
    if (!fifo_) {
      self_.outer_id = find_outer_run(ledger_, entries);
      fifo_ = TRY(ledger_.create_fifo(self_.id));
    }
    clear_pokes();
    LedgerChange change(node_, ledger_, self_, std::move(entries), claims_);
    LedgerEntry& own = change.own_entry();
    const std::optional<Obstacle> obstacle =
        TRY(take_turn(change, own, local_slot_request(node_.settings, request)));
    if (obstacle && !request.wait) {
      change.leave_queue();
      ledger_.remove_files(self_.id);
    }
    TRY(change.commit());
    if (obstacle) return obstacle;
    grant = local_slot_grant(node_, change.manager(), *own.slot, request);
    grant.guard.cpus.borrowed = own.borrowed;
    promised_movable_ = grant.guard.pin && grant.guard.movable;
    recorded_portable_mib_ = own.slot->portable_mib;
    earlier_runs_ = other_running(change);
    return std::nullopt;
  }

  void wait_for(const Obstacle& obstacle) const {
    std::vector<Fd> watched;
    std::vector<pollfd> fds{{fifo_.get(), POLLIN, 0}};
    int timeout = -1;
    for (const std::string& id : obstacle.runs) {
      Result<Fd> fifo = ledger_.watch(id);
      if (fifo) {
        fds.push_back({watched.emplace_back(*std::move(fifo)).get(), 0, 0});
      } else if (timeout != 0) {
        timeout = fifo.error().code == ENOENT ? 0 : kRetryMilliseconds;
      }
    }
    poll(fds.data(), fds.size(), timeout);
  }

  // Also for moves that other changes ordered. A run waits only for earlier ones, so there is no circle.
  void wait_for_moves() const {
    for (const std::string& id : earlier_runs_) {
      const Result<Fd> fifo = ledger_.watch(id);
      pollfd done{fifo ? fifo->get() : -1, POLLOUT, 0};
      if (fifo && poll(&done, 1, kMoveTimeoutMilliseconds) == 0)
        log::warning("another run is slow to give up its CPUs; starting anyway");
    }
  }

  void keep_cleanup_record(const Fields& cleanup) override { ledger_.keep_cleanup_record(self_.id, cleanup); }

  void started(const guard::JobStatus& status) override {
    record_portability(status);
    if (status.movable || !promised_movable_) return;
    (void)amend([](LedgerChange& change) {
      LedgerEntry& own = change.own_entry();
      own.borrows = false;
      if (own.slot) change.manager().set_movable(own.slot->name, false);
    });
  }

  // Nothing tells us when another agent's job ends.
  void sampled(const guard::JobStatus& status) override {
    record_portability(status);
    const auto is_shared = [&](const slots::Neighbour& other) {
      return other.cpus.intersects(claims_.claimed());
    };
    if (!status.movable || std::ranges::none_of(claims_.of_others(), is_shared)) return;
    (void)amend([](LedgerChange&) {});
  }

  int fd() const override { return fifo_.get(); }

  Result<> read_update(const std::function<void(const guard::CpuAssignment&)>& apply) override {
    const Ledger::Lock lock(ledger_);
    const Result<LedgerEntries> entries = ledger_.load();
    for (const LedgerEntry& entry : entries.value_or({})) {
      if (entry.id != self_.id || !entry.slot) continue;
      claims_.claim(entry.slot->cpus);
      apply({entry.slot->cpus, entry.borrowed, slots::home_node(*node_.layout, *entry.slot)});
    }
    clear_pokes();
    return entries ? Result<>() : entries.error();
  }

  // Without its files the entry is dead, and any change drops it.
  void release(guard::JobStatus& /*status*/) override {
    ledger_.remove_files(self_.id);
    (void)amend([](LedgerChange&) {});
    fifo_.reset();
  }

 private:
  Result<std::optional<Obstacle>> take_turn(LedgerChange& change, LedgerEntry& own,
                                            const slots::Request& wanted) const {
    if (const LedgerEntry* ahead = waiter_ahead_of(change.entries(), own)) {
      return Obstacle{
          fmt::format("needs {}, and an earlier run is waiting", count_of(wanted.amounts.cpus, "CPU")),
          {ahead->id}};
    }
    const Result<slots::Grant> taken = change.manager().take(wanted);
    if (!taken && !slots::fits_later(taken.error())) return taken.error();
    if (!taken) return Obstacle{taken.error().message, other_running(change)};
    own.slot = taken->allocation;
    return std::nullopt;
  }

  std::vector<std::string> other_running(const LedgerChange& change) const {
    std::vector<std::string> ids;
    for (const LedgerEntry& entry : change.entries()) {
      if (entry.slot && change.is_rival(entry) && entry.id != self_.id) ids.push_back(entry.id);
    }
    return ids;
  }

  void record_portability(const guard::JobStatus& status) {
    if (std::exchange(recorded_portable_mib_, status.portable_mib) == status.portable_mib) return;
    (void)amend([&](LedgerChange& change) {
      if (const LedgerEntry& own = change.own_entry(); own.slot)
        change.manager().set_portable(own.slot->name, status.portable_mib);
    });
  }

  Result<> amend(const std::function<void(LedgerChange&)>& edit) {
    const Ledger::Lock lock(ledger_);
    LedgerChange change(node_, ledger_, self_, TRY(ledger_.load()), claims_);
    edit(change);
    return change.commit();
  }

  void clear_pokes() const {
    std::array<char, 256> pokes{};
    while (read(fifo_.get(), pokes.data(), pokes.size()) > 0) {
    }
  }

  const node::Node& node_;
  Ledger ledger_;
  LedgerEntry self_;  // as it arrived
  node::HostClaims claims_;
  Fd fifo_;
  bool promised_movable_ = false;
  std::int64_t recorded_portable_mib_ = 0;
  std::vector<std::string> earlier_runs_;
};

}  // namespace

Result<SlotGrant> acquire_from_ledger(const node::Node& node, const RunRequest& request,
                                      const WaitNotice& notice) {
  TRY(slots::SlotManager(node.layout).could_ever_take(local_slot_request(node.settings, request)));
  const config::Folder& run = node.settings.daemon.run;
  auto hold = std::make_unique<LedgerHold>(
      node, TRY(Ledger::open(run.is_set ? std::optional(run.path) : std::nullopt)),
      LedgerEntry{.id = fmt::format("{}-{:.0f}", getpid(), guard::seconds_since_1970() * 1e6),
                  .pid = getpid(),
                  .command = shortened_command(request.command),
                  .offered = slots::SlotManager(node.layout).idle_cpus(),
                  .layout = describe_layout(*node.layout),
                  .borrows = node::may_borrow(node.settings, local_job_ad(request), request.can_be_movable)});
  SlotGrant grant;
  for (std::string told; const std::optional<Obstacle> obstacle = TRY(hold->try_to_take(request, grant));) {
    if (!request.wait) return Error{obstacle->reason, EAGAIN};
    if (std::exchange(told, obstacle->reason) != obstacle->reason) notice(obstacle->reason);
    hold->wait_for(*obstacle);
  }
  hold->wait_for_moves();
  grant.hold = std::move(hold);
  return grant;
}

}  // namespace startd::local
