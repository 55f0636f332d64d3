// Asks systemd for a cgroup of our own.
#pragma once

#include <sys/types.h>

#include <string>

#include "probes/base/result.h"

namespace startd::launch {

// Moves `pid` into a new delegated scope in `slice` (empty: the root slice) and returns the scope's name.
// systemd removes it when its last process ends. At shutdown it stops after `own_unit`.
Result<std::string> start_scope(pid_t pid, const std::string& slice, const std::string& own_unit);

}  // namespace startd::launch
