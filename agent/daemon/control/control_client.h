// The other end of the control socket, for the commands. Everything here blocks.
#pragma once

#include <optional>

#include "agent/daemon/control/control_protocol.h"
#include "agent/local/slot_grant.h"
#include "agent/node/node_source.h"
#include "probes/base/channel.h"
#include "slots/settings/settings.h"

namespace startd::daemon {

// Nothing if no daemon is running.
std::optional<Channel> connect_to_daemon(const config::Settings& settings);
// Finds the daemon even if the rest of the configuration is broken. Fails if none is running.
Result<Channel> require_daemon(const node::NodeSource& source);

// Sends a request and waits for the answer. The daemon's refusal is the error.
Result<Fields> ask(Channel& daemon, const Fields& request);

// With `fresh`, the jobs are measured first.
Result<DaemonStatus> ask_status(Channel& daemon, bool fresh);

// Waits its turn, unless the request says not to or can never fit.
Result<local::SlotGrant> acquire_from_daemon(Channel daemon, const local::RunRequest& request,
                                             const local::WaitNotice& notice);

}  // namespace startd::daemon
