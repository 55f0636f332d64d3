// What this process could enforce on a job. Reads a few kernel files and changes nothing.
#pragma once

#include <string>

#include "agent/guard/job_status.h"

namespace startd::guard {

struct CgroupOptions {
  bool enabled = true;
  // A cgroup v2 group, such as "/batch", which is made if need be. Empty: find or ask for one.
  std::string base;
};

Enforcement probe_enforcement(const CgroupOptions& options = {});

// Whether the kernel can hand us a job's sched_setaffinity() calls, which moves within cgroups need.
bool can_filter_affinity_calls();

}  // namespace startd::guard
