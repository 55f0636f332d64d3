// Asks systemd for a cgroup of our own, keeps it under the settings of our unit, and tells systemd how we
// are.
//
// Jobs cannot live below the unit's own cgroup: before version 254, systemd starts the next main process in
// that very group, which the kernel refuses while groups below it have controllers.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "probes/base/result.h"

namespace startd::guard {

// The functions below load it as needed. It brings six more libraries, which make every fork dearer.
Result<> load_libsystemd();

// Such as "READY=1". Does nothing unless systemd started us and listens.
void notify_systemd(const char* state);

// Moves `pid` into a new delegated scope in `slice` (empty: the root slice) and returns the scope's name.
// systemd removes it when its last process ends. It stops after `own_unit`, and with it if that is a service,
// even one that is not running. A restart of the service leaves it alone.
Result<std::string> start_scope(pid_t pid, const std::string& slice, const std::string& own_unit);
// The scopes that were started for this unit and still have processes.
Result<std::vector<std::string>> scopes_of(const std::string& own_unit);

// Gives the scope the unit's settings from systemd.resource-control(5). Returns those that systemd refused.
Result<std::vector<std::string>> copy_resource_control(const std::string& own_unit, const std::string& scope);
std::string describe_refusal(const std::string& own_unit, const std::vector<std::string>& settings);

}  // namespace startd::guard
