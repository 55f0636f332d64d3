// The parts of GuardedJob for processes that outlive one program of a job, such as a server from PreCmd.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/guard/guarded_job.h"
#include "probes/base/files.h"

namespace startd::guard {
namespace {

// An elder may change its id, parent, session and variables, as any server does that goes to the background.
// So it is known by its limit on file locks, which its children inherit and the kernel does not enforce.
rlimit limit_of_elders() {
  rlimit limit{};
  getrlimit(RLIMIT_LOCKS, &limit);
  limit.rlim_cur = limit.rlim_cur == 0 ? 1 : std::min<rlim_t>(limit.rlim_cur, INT32_MAX) - 1;
  return limit;
}

bool descends_from_elder(pid_t pid) {
  const auto mark = static_cast<std::int64_t>(limit_of_elders().rlim_cur);
  for (; pid > 1 && pid != getpid(); pid = parent_of(pid)) {
    const std::string limits = read_file(fmt::format("/proc/{}/limits", pid)).value_or("");
    if (keyed_number(limits, "Max file locks") == mark) return true;
  }
  return false;
}

}  // namespace

void GuardedJob::become_elder() {
  const rlimit limit = limit_of_elders();
  setrlimit(RLIMIT_LOCKS, &limit);
}

void GuardedJob::choose_survivors(int wait_status) {
  const bool all = survival_.of_all || survival_.of_all_at_status == (wait_status & ~WCOREFLAG);
  const bool some = !contained_ && (all || (survival_.of_elders && has_elders_));
  if (some) set_suspended(false);  // or the next program would start frozen
  kill();
  if (!some) return;
  survivors_ = all ? Survivors::all : Survivors::elders;
  if (survival_.of_all) has_elders_ = true;
}

// False if none is left.
bool GuardedJob::kill_all_but_survivors() const {
  if (survivors_ == Survivors::all) return false;
  const bool is_frozen = cgroup_ && cgroup_->freeze(true);  // so that none can fork
  bool found = false;
  for (const pid_t pid : processes()) {
    if (descends_from_elder(pid)) continue;
    ::kill(pid, SIGKILL);
    found = true;
  }
  if (is_frozen) cgroup_->freeze(false);
  return found;
}

std::optional<GuardedJob::Legacy> GuardedJob::bequeath() {
  if (!has_survivors_) return std::nullopt;
  const CpuTime own = {status_.usage.user_seconds, status_.usage.system_seconds};
  const CpuTime before = inherited_cpu_.value_or(CpuTime());
  return Legacy{status_.enforcement,
                tag_,
                std::move(cgroup_),
                std::move(listeners_),
                has_elders_,
                reaped_cpu_,
                {before.user + own.user, before.system + own.system}};
}

void GuardedJob::inherit(Legacy legacy) {
  status_.enforcement = legacy.enforcement;
  tag_ = std::move(legacy.tag);
  cgroup_ = std::move(legacy.cgroup);
  listeners_ = std::move(legacy.listeners);
  has_elders_ = legacy.has_elders;
  reaped_cpu_ = legacy.reaped_cpu;
  inherited_cpu_ = legacy.cpu;
}

}  // namespace startd::guard
