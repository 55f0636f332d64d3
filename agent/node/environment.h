// The environment that jobs, plugins and scripts may inherit.
#pragma once

#include <string>
#include <vector>

#include "probes/base/arguments.h"

namespace startd::node {

// The daemon's environment, without what systemd and our configuration told the daemon itself.
Environment inheritable_environment();
// Each is NAME=value.
void add_assignments(Environment& environment, const std::vector<std::string>& assignments);

}  // namespace startd::node
