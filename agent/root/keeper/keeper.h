// The first process of `agent serve`, and with its supervisors the only one that stays root.
//
// It reads the configuration, opens what only root can, and forks the daemon, again if that crashes. After
// that it answers the daemon's requests (keeper_protocol.h) and passes signals on. It reads no network.
#pragma once

#include "agent/node/node_source.h"
#include "probes/base/result.h"

namespace startd::daemon {

// Returns the exit status once the daemon has stopped.
Result<int> serve(const node::NodeSource& source);

}  // namespace startd::daemon
