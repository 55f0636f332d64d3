// The process that owns one pool job: its sandbox, cgroup and namespaces, from the request to the clean-up.
//
// It serves one daemon at a time, and needs none: without one the job goes on until the lease is over.
#pragma once

#include <string>
#include <string_view>

#include "agent/launch/cgroup_base.h"
#include "agent/launch/launcher.h"
#include "agent/launch/supervisor_link.h"

namespace startd::launch {

struct SupervisorSetup {
  LaunchRequest request;
  const LaunchPolicy& policy;
  const CgroupBase& cgroups;
  const Worker& worker;
  std::string_view cpuinfo;
  std::string tag;
  bool has_pid_namespace = false;  // the supervisor is its first process
  std::string note;
  int jobs_folder = -1;
  Fd record;
  Fd listener;
  Fd link;
};

// Call it in a new process. Exits with 0 only if nothing is left to sweep.
[[noreturn]] void supervise(SupervisorSetup setup);

}  // namespace startd::launch
