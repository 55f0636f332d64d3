// Owns one pool job: its sandbox, cgroup and namespaces, from the request to the clean-up.
//
// It serves one daemon at a time, and needs none: without one the job goes on until the lease is over.
#pragma once

#include <string>
#include <string_view>

#include "agent/guard/cgroup_base.h"
#include "agent/root/supervisor/launcher.h"
#include "agent/root/supervisor/standby.h"
#include "agent/root/supervisor/supervisor_link.h"

namespace startd::root {

// What holds for every job of one supervisor.
struct SupervisorSetup {
  const LaunchPolicy& policy;
  const guard::CgroupBase& cgroups;
  const Worker& worker;
  std::string_view cpuinfo;
  bool has_pid_namespace = false;   // the supervisor is its first process
  bool keeps_owners_apart = false;  // no job of another owner can reach its processes
  std::string note;
  int jobs_folder = -1;
  int idle_supervisors = -1;  // IdleSupervisors::entrance()
  std::string series_key;     // empty if no job may follow
};

// One job, whose request the keeper has checked.
struct Assignment {
  LaunchRequest request;
  std::string tag;
  Fd record;
  Fd listener;
  Fd link;
};

class DaemonLink;
class ExecutionContext;

// Whether its process may take another job.
enum class Sequel { none, possible };

// `signals` delivers SIGCHLD and SIGTERM. Fails if something is left to sweep.
Result<Sequel> supervise_job(const SupervisorSetup& setup, ExecutionContext& context, int signals,
                             const Assignment& job, DaemonLink& link);

}  // namespace startd::root
