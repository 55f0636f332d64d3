// What is left to do once a Docker job's driver has gone.
#pragma once

#include <string>

#include "agent/guard/container_spec.h"

namespace startd::root {

// Blocks. `host_mounts` is the mount namespace for the client, or -1 for ours.
void remove_docker_container(const guard::EnginePolicy& policy, const std::string& tag, int host_mounts = -1);

}  // namespace startd::root
