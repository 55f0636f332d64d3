// The parts of GuardedJob for processes that outlive one program of a job, such as a server from PreCmd.
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "agent/guard/guarded_job.h"

namespace startd::guard {

void GuardedJob::choose_survivors(int wait_status) {
  const bool all = survival_.of_all || survival_.of_all_at_status == (wait_status & ~WCOREFLAG);
  const bool some = !contained_ && (all || (survival_.of_elders && !elders_.empty()));
  if (some) set_suspended(false);  // or the next program would start frozen
  kill();
  if (!some) return;
  survivors_ = all ? Survivors::all : Survivors::elders;
  if (survival_.of_all) elders_ = processes();
}

// False if none is left.
bool GuardedJob::kill_all_but_survivors() const {
  if (survivors_ == Survivors::all) return false;
  const bool is_frozen = cgroup_ && cgroup_->freeze(true);  // so that none can fork
  bool found = false;
  for (const pid_t pid : processes()) {
    pid_t forebear = pid;
    while (forebear > 1 && std::ranges::count(elders_, forebear) == 0) forebear = parent_of(forebear);
    if (forebear > 1) continue;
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
                std::move(elders_),
                reaped_cpu_,
                {before.user + own.user, before.system + own.system}};
}

void GuardedJob::inherit(Legacy legacy) {
  status_.enforcement = legacy.enforcement;
  tag_ = std::move(legacy.tag);
  cgroup_ = std::move(legacy.cgroup);
  listeners_ = std::move(legacy.listeners);
  elders_ = std::move(legacy.elders);
  reaped_cpu_ = legacy.reaped_cpu;
  inherited_cpu_ = legacy.cpu;
}

}  // namespace startd::guard
