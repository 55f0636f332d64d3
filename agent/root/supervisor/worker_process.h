// A supervisor's child that runs Worker as the job's user. After a task it stands by for the next one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/guard/cgroup_base.h"
#include "agent/root/supervisor/pacing.h"
#include "agent/root/supervisor/pool_process.h"

namespace startd::root {

// For a task that runs programs of the job's own. It takes the job's cgroup name, so the job must not run.
struct Confinement {
  const guard::CgroupBase& cgroups;
  std::string tag;
  guard::Guard guard;
};

class WorkerProcess {
 public:
  WorkerProcess(const Worker& worker, bool may_stand_by) : worker_(worker), may_stand_by_(may_stand_by) {}

  // Ends any earlier task first. An idle process must be of the same user.
  Result<> start(Fd socket, const PoolUser& user, const std::string& sandbox,
                 const std::optional<Confinement>& confinement);
  // Tells how long later workers should stand by.
  void job_took(double seconds) { standby_seconds_ = worker_standby_seconds(seconds); }
  // Also ends the plugins that it started.
  void stop();
  // Ends a confined task and all that it has left running, and removes its cgroup.
  Result<> end_confinement();
  // It has started no program, holds no sandbox, and exits by itself unless it gets a task.
  bool is_idle();

  // Zero if there is none.
  pid_t pid() const { return pid_; }
  // Whether that child was a worker, now or earlier.
  bool reaped(pid_t child);
  // After children were reaped without a call of reaped().
  void forget_the_dying() { dying_.clear(); }

 private:
  Result<pid_t> fork_confined(const Confinement& confinement);
  [[noreturn]] void serve(Channel supervisor, Fd socket, const PoolUser& user, std::string sandbox) const;

  const Worker& worker_;
  bool may_stand_by_;
  double standby_seconds_ = kStandbySeconds;
  pid_t pid_ = 0;
  std::optional<Channel> channel_;
  bool idle_ = false;
  std::optional<Fields> cleanup_;  // of a confined task's cgroup
  std::vector<pid_t> dying_;
};

}  // namespace startd::root
