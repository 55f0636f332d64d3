// The unprivileged process of `agent serve`: one event loop that joins slots, pool, local jobs and keeper.
#pragma once

#include "agent/root/keeper/keeper.h"

namespace startd::daemon {

// Restores the claims of an earlier daemon before it answers anyone. Returns the exit status.
Result<int> run_daemon(root::DaemonStart start);

}  // namespace startd::daemon
