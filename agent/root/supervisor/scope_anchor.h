// The process that keeps the jobs' systemd scope in being, and under the settings of the agent's unit.
//
// systemd removes a scope that has no process, so this one waits in it for as long as its parent lives.
#pragma once

#include <sys/types.h>

#include "agent/guard/cgroup_base.h"

namespace startd::root {

// Forks it. `plan` is one that leads to a scope.
Result<pid_t> start_scope_anchor(const guard::CgroupPlan& plan);

}  // namespace startd::root
