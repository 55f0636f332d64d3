// One job's cgroup: a folder on v2, or one for each controller on v1.
//
// Readings that need a controller this host lacks are empty. Groups are removed through cleanup.h.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/guard/cgroup_base.h"
#include "agent/guard/job_spec.h"
#include "agent/guard/process.h"
#include "agent/guard/process_tree.h"
#include "probes/base/fd.h"

namespace startd::guard {

// The folders that Cgroup::create() may make for the job `tag`.
std::vector<std::string> job_group_folders(const CgroupBase& base, const std::string& tag,
                                           bool may_hide_devices = true);
// The group between base and jobs that carries the base's ceilings; empty if there are none.
std::string ceiling_group_folder(const CgroupBase& base);

// Sends SIGKILL to all processes in and below these groups, frozen ones too. False if there were none.
bool kill_groups(const std::vector<std::string>& folders);

class Cgroup {
 public:
  // With the guard's limits, on the base's CPUs.
  static Result<Cgroup> create(const CgroupBase& base, const std::string& tag, const Guard& guard);

  // Why the guard's hidden devices can be opened all the same.
  const Result<>& hiding() const { return hiding_; }

  // On v2, puts the job two levels down, in groups below which `user` can make more. Our limits stay above.
  Result<> delegate(uid_t user, const Guard& guard);
  // Past the memory limit, the kernel then kills the largest process rather than all.
  void spare_bystanders() const;

  // The child is in the group before it returns 0.
  Result<pid_t> fork_inside(const LastWords& refused) const;
  Result<> attach(pid_t pid) const;
  // The same once the job has run, and may have divided its group.
  Result<pid_t> fork_guest(const LastWords& refused) const;
  Result<> attach_guest(pid_t pid) const;
  // Returns the CPUs that the kernel really gives, which are fewer if some are offline.
  Result<CpuSet> set_cpus(const CpuSet& cpus) const;
  // False if there is no freezer.
  bool freeze(bool frozen) const;
  bool kill() const { return !processes().empty() && kill_groups(folders_); }

  std::vector<pid_t> processes() const;
  std::vector<pid_t> threads() const;
  std::optional<CpuTime> cpu_time() const;
  bool has_memory() const { return !memory_.empty(); }
  bool limits_processes() const { return process_limit_ > 0; }
  // A fork that a limit further up has refused does not count.
  bool has_hit_process_limit() const;
  MemoryUse memory() const;
  // With file cache.
  std::optional<std::int64_t> peak_charge() const;
  // Only the job's own limit makes it Overrun::memory. Any other kill for memory is a shortage.
  Overrun overrun() const;
  // Readable when overrun() should be asked; -1 where the kernel ends the whole job by itself.
  int alarm_fd() const { return oom_alarm_.get(); }

 private:
  Result<> limit_memory_v1(const Guard& guard);
  Result<> limit_the_rest(const Guard& guard);
  const std::string& innermost() const;
  std::string open_group() const;
  bool has_hit_own_limit_v1() const;
  Overrun memory_overrun_v1() const;
  Overrun memory_overrun_v2() const;
  // In the groups that we made.
  std::int64_t count_events_v2(std::string_view controller, std::string_view key) const;

  bool v2_ = false;
  Result<> hiding_;
  std::vector<std::string> folders_;
  std::vector<std::string> delegated_;  // from the top down
  // The folder with each controller's files, or empty.
  std::string cpuset_, memory_, freezer_, pids_, cpu_time_;
  std::int64_t memory_limit_ = 0;
  std::int64_t process_limit_ = 0;
  // On v1 an alarm rings for its group and for any above it, so ours counts only beyond the parent's.
  Fd oom_alarm_, parents_oom_alarm_;
  mutable std::int64_t own_oom_alarms_ = 0;
  mutable Fd cpu_counter_;
  mutable double last_cpu_total_ = 0, system_share_ = 0;
};

}  // namespace startd::guard
