// What a job leaves in the kernel, written down before it exists so that anyone can clean up after a crash.
#pragma once

#include <string>

#include "agent/guard/cgroup_base.h"
#include "probes/base/fields.h"

namespace startd::guard {

// Without a cgroup, a job's processes are known by this variable once their supervisor is dead.
inline constexpr std::string_view kTagVariable = "AGENT_JOB_TAG";

// `tag` names one job among all on the machine.
Fields cleanup_record(const CgroupBase& base, const std::string& tag, bool may_hide_devices = true);

// Kills the job's processes, waits for them, and removes its cgroups. Fails if some will not die.
Result<> clean_up_job(const Fields& cleanup);
// The last step alone, for a job whose processes are gone.
Result<> remove_job_groups(const Fields& cleanup);

}  // namespace startd::guard
