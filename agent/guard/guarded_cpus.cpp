// The parts of GuardedJob that keep a job on its CPUs.
#include <sys/wait.h>

#include <csignal>

#include "agent/guard/call_filter.h"
#include "agent/guard/guarded_job.h"
#include "agent/guard/page_migration.h"
#include "agent/guard/process.h"

namespace startd::guard {

Result<> GuardedJob::pin() {
  if (!cgroup_ && !guard_.memory_nodes.empty())
    add_note(status_, "without a cgroup, memory is not bound to NUMA nodes");
  // A mask inherited from us would narrow the cpuset, now or after a move.
  if (cgroup_ && !wanted_cpus().empty()) (void)set_affinity(pid_, {});
  Result<> pinned = apply_cpus();
  if (pinned || !affinity_calls_are_filtered()) return pinned;
  add_note(status_, "the job is not pinned: it runs inside another job, which has other CPUs by now");
  guard_.pin = false;
  guard_.unpinned_cpus = {};
  return {};
}

// Borrowed CPUs come and go, so the threads of a job that has any are left free to spread.
CpuSet GuardedJob::translate(const CpuSet& named, const CpuSet& slot) {
  if (status_.movable && !guard_.cpus.borrowed.empty()) return slot;
  CpuSet cpus = aliases_.translate(named, slot);
  for (const auto [from, to] : aliases_.take_displacements()) {
    for (const pid_t thread : threads_of(processes())) {
      if (affinity_of(thread).value_or({}) == CpuSet{from}) (void)set_affinity(thread, {to});
    }
  }
  return cpus;
}

void GuardedJob::answer_calls() {
  for (CallListener& listener : listeners_) {
    const Result<> answered = listener.answer(has_cpuset() ? std::nullopt : std::optional(wanted_cpus()),
                                              std::bind_front(&GuardedJob::translate, this));
    if (!answered) add_note(status_, answered.error().message);
  }
  std::erase_if(listeners_, [](const CallListener& listener) { return listener.fd() < 0; });
}

// With neither cpuset nor filter, the kernel gives a thread whatever CPUs it asks for.
void GuardedJob::bring_back_strays(const std::vector<pid_t>& threads) {
  const CpuSet slot = wanted_cpus();
  for (const pid_t thread : threads) {
    const CpuSet cpus = affinity_of(thread).value_or(slot);
    if (cpus == slot) continue;
    // If we have lost these CPUs ourselves, an outer job has been moved, and ours with it.
    if (!slot.includes(cpus) && !affinity_of(0).value_or({}).includes(slot)) return;
    if (const CpuSet inside = translate(cpus, slot); inside != cpus) (void)set_affinity(thread, inside);
  }
}

CpuSet GuardedJob::wanted_cpus() const {
  if (!guard_.pin) return guard_.unpinned_cpus;
  return status_.movable ? guard_.cpus.own | guard_.cpus.borrowed : guard_.cpus.own;
}

Result<> GuardedJob::apply_cpus() {
  const CpuSet wanted = wanted_cpus();
  if (wanted.empty()) return {};
  CpuSet given;
  if (cgroup_) {
    given = TRY(cgroup_->set_cpus(wanted));
  } else {
    TRY(pin_descendants(spared_, wanted));
    given = affinity_of(pid_).value_or(wanted);
    if (!wanted.includes(given))
      return startd::fail("the job runs on CPUs {}, not {}", given.to_string(), wanted.to_string());
  }
  if (guard_.pin) status_.cpus = given;
  return {};
}

void GuardedJob::set_cpus(const CpuAssignment& cpus) {
  if (ending_ || cpus.own.empty()) return;
  const bool moved = cpus.own != guard_.cpus.own;
  const bool crossed = moved && cpus.numa_node >= 0 && cpus.numa_node != guard_.cpus.numa_node;
  guard_.cpus = cpus;
  Result<> applied = apply_cpus();
  // Without a cgroup, a child that is being born has the old CPUs and is not listed yet.
  pins_again_ = !cgroup_;
  if (applied && moved && view_ != nullptr) applied = view_->show(cpus.own);
  if (!applied) add_note(status_, applied.error().message);
  if (applied && crossed && may_cross()) migrate_memory();
}

bool GuardedJob::may_cross() const {
  return status_.movable && guard_.pin && guard_.cpus.numa_node >= 0 && guard_.memory_nodes.empty() &&
         can_migrate_.value_or(true);
}

// The look needs a lock that a process keeps while it waits for its file system.
std::optional<bool> GuardedJob::memory_could_follow(std::vector<pid_t> members, std::int64_t used_bytes) {
  constexpr std::chrono::seconds kLongestLook{1};
  const auto look = [members = std::move(members), used_bytes] {
    return memory_can_follow(members, used_bytes);
  };
  const Result<bool> can_follow = memory_looks_.call_within(kLongestLook, look, {});
  return can_follow ? std::optional(*can_follow) : std::nullopt;
}

void GuardedJob::publish_portability() {
  if (status_.phase != Phase::running || ending_) return;
  if (may_cross() && !can_migrate_) can_migrate_ = can_migrate_pages_of(contained_ ? contained_->pid : pid_);
  status_.portable_mib =
      may_cross() && memory_can_follow_.value_or(false) ? coarse_mib(status_.usage.peak_memory_bytes) : 0;
}

void GuardedJob::migrate_memory() {
  // The job may have changed since the sample that let it cross.
  if (!memory_could_follow(processes(), meter_.last().memory_bytes).value_or(false))
    add_note(status_, "its bound, shared or file-backed memory stays on another NUMA node");
  // One that is still at work has the wrong node.
  if (migration_ != 0) ::kill(migration_, SIGKILL);
  const Result<pid_t> child = start_page_migration(processes(), guard_.cpus.numa_node);
  migration_ = child.value_or(0);
  if (!child) add_note(status_, "its memory stays on another NUMA node: " + child.error().message);
}

void GuardedJob::migration_ended(int wait_status) {
  migration_ = 0;
  if (ending_) {
    deadline_ = 0;
  } else if (wait_status != 0) {
    const std::string what = "some of its memory stays on another NUMA node";
    add_note(status_, WIFEXITED(wait_status) ? system_error(WEXITSTATUS(wait_status), what).message : what);
  }
}

}  // namespace startd::guard
