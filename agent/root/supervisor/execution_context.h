// What a supervisor sets up around a job: its user, namespaces, sandbox and mounts.
//
// The user and the namespaces stay for the next job of the series. The sandbox and its mounts never do.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/root/supervisor/job_disk.h"
#include "agent/root/supervisor/pool_process.h"
#include "agent/root/supervisor/supervisor.h"
#include "agent/root/supervisor/worker_process.h"

namespace startd::root {

class ExecutionContext {
 public:
  explicit ExecutionContext(const SupervisorSetup& setup);

  // Fills in the status's account, notes and failed step.
  Result<> prepare(const Assignment& job, guard::JobStatus& status);
  // Ends what still runs and removes the sandbox. An idle worker may stay if another job may follow.
  Result<> clear(bool keep_worker);
  // After clear(): undoes the job's mounts, so that prepare() may be called again. Fails if others have
  // been made meanwhile, as a job can with fusermount.
  Result<> renew();

  // Null until it is ready for the job.
  const Sandbox* sandbox() const { return ready_ ? &*sandbox_ : nullptr; }
  const PoolUser& user() const { return user_; }
  WorkerProcess& worker() { return worker_; }
  bool has_mounts() const { return static_cast<bool>(mount_table_); }
  const std::optional<JobDisk>& disk() const { return disk_; }
  // At the cost of the cache. Returns the free bytes, or 0 if there is no cache.
  std::int64_t make_room_for_jobs(std::int64_t keep_free_bytes) const;
  // From then on, all programs of this job have only that network.
  Result<> make_network();
  // -1 if it has none of its own.
  int network() const { return network_.get(); }

  // Hides other CPUs from the job if it wants that, and else shows them again.
  void set_cpu_view(guard::GuardedJob& job);
  // Returns the id that the job has outside our PID namespace.
  Result<pid_t> fork_job(guard::GuardedJob& job, const guard::JobSpec& spec);

 private:
  Result<> find_user(const LaunchRequest& request);
  Result<> enter_namespaces();
  Result<pid_t> fork_driver(guard::GuardedJob& job, const guard::JobSpec& spec);
  pid_t outer_pid(pid_t pid) const;
  // Since the last call of either.
  bool mounts_have_changed();
  void accept_mounts_as_ours() { mounts_have_changed(); }

  const SupervisorSetup& setup_;
  PoolUser user_;
  double user_valid_until_ = 0;
  WorkerProcess worker_;

  bool entered_ = false;
  std::optional<Error> no_mounts_;  // why there is no mount namespace
  Fd mount_table_;                  // open if there is one
  bool has_foreign_mounts_ = false;
  Fd outer_proc_;
  pid_t unused_pid_ = 0;
  std::optional<guard::CpuView> view_;

  std::optional<Sandbox> sandbox_;
  std::vector<std::string> mount_points_;
  bool has_own_shm_ = false;
  bool has_disk_terms_ = false;
  std::optional<JobDisk> disk_;
  bool is_filtered_ = false;  // for good, by a job with a quota
  Fd network_;
  Fd ipc_;  // the namespace that all programs of a job share, if processes may outlive one
  bool ready_ = false;

  std::string tag_;
  std::int64_t promised_disk_bytes_ = 0;
  bool uses_docker_ = false;
  bool may_have_docker_container_ = false;
  Fd host_mounts_;  // only for Docker's client, and under disk terms
};

}  // namespace startd::root
