// What a job leaves in the kernel, written down before it exists so that anyone can clean up after a crash.
#pragma once

#include <string>

#include "agent/guard/cgroup_base.h"
#include "probes/base/fields.h"

namespace startd::launch {

// Without a cgroup, a job's processes are known by this variable once their supervisor is dead.
inline constexpr std::string_view kTagVariable = "AGENT_JOB_TAG";

// `tag` names one job among all on the machine.
Fields job_traces(const CgroupBase& base, const std::string& tag);

// Kills the job's processes, waits for them, and removes its cgroups. Fails if some will not die.
Result<> end_traced_job(const Fields& traces);
// The last step alone, for a job whose processes are gone.
Result<> remove_traced_groups(const Fields& traces);

}  // namespace startd::launch
