// Runs a command of `agent run` under the guard, with the caller's user, folder, descriptors and terminal.
//
// The calling process only passes signals on and waits. It forks a watcher, which starts and measures the
// job, and ends it and cleans up even if the caller is killed.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/guard/enforcement.h"
#include "agent/guard/environment.h"
#include "agent/guard/job_spec.h"
#include "agent/guard/job_status.h"
#include "probes/base/fields.h"
#include "slots/ads/job_use.h"

namespace startd::local {

// The hold on a local job's slot. Its methods are called in the watcher; the caller's copy is destroyed
// right after the fork, so a destructor must do no more than close descriptors.
class SlotHold {
 public:
  virtual ~SlotHold() = default;

  // Whether to call adopt(). If so, the watcher makes no cgroup.
  virtual bool offers_adoption() const { return false; }
  // Called while the job waits before exec. True if a supervisor now confines and moves it.
  virtual Result<bool> adopt(pid_t /*job*/, bool /*movable*/) { return false; }
  // Whether the cgroup that adopted it hides the guard's devices.
  virtual bool hides_devices() const { return false; }
  // Called before the job exists. With `cleanup`, clean_up_job() can clean up if we are all killed.
  virtual void keep_cleanup_record(const Fields& /*cleanup*/) {}
  // Called once it runs. Only now is it certain whether it is movable.
  virtual void started(const guard::JobStatus& status) = 0;
  // Called after each sample of its usage. Must not wait for a peer.
  virtual void sampled(const guard::JobStatus& /*status*/) {}

  // When fd() is readable, read_update() is called. It passes any new CPUs to `apply`, and may then
  // acknowledge them. After a failure fd() is asked for again; -1 means that there is nothing to watch.
  virtual int fd() const = 0;
  virtual Result<> read_update(const std::function<void(const guard::CpuAssignment&)>& apply) = 0;

  // Called once no process of the job is left, also if it failed to start. For an adopted job, replaces
  // the usage, overrun and enforcement in `status` with the supervisor's.
  virtual void release(guard::JobStatus& status) = 0;
};

struct LocalJob {
  std::vector<std::string> command;  // found through PATH, as a shell does
  guard::Environment environment;
  guard::Guard guard;
  guard::CgroupOptions cgroups;
  bool needs_setuid = false;  // also where that rules out the affinity filter
  std::vector<std::string> gpu_handles;
};

struct LocalOutcome {
  guard::JobStatus status;    // exited or failed
  guard::CpuAssignment cpus;  // its last ones
  slots::JobUse use;
};

Result<LocalOutcome> run_local_job(const LocalJob& job, std::unique_ptr<SlotHold> hold);

// Whether a job is safe to move, whoever confines it. Without root the filter would disable setuid programs.
bool can_be_movable(bool needs_setuid);

}  // namespace startd::local
