// Asks systemd for a cgroup of our own, and tells it how we are.
#pragma once

#include <sys/types.h>

#include <string>

#include "probes/base/result.h"

namespace startd::guard {

// The functions below load it as needed. It brings six more libraries, which make every fork dearer.
Result<> load_libsystemd();

// Such as "READY=1". Does nothing unless systemd started us and listens.
void notify_systemd(const char* state);

// Moves `pid` into a new delegated scope in `slice` (empty: the root slice) and returns the scope's name.
// systemd removes it when its last process ends. At shutdown it stops after `own_unit`.
Result<std::string> start_scope(pid_t pid, const std::string& slice, const std::string& own_unit);

}  // namespace startd::guard
