// Tokens and signing keys, which only root can open. The keeper opens them and the daemon reads them, so
// they are never in the memory that supervisors are forked from.
#pragma once

#include "agent/pool/options.h"
#include "probes/base/channel.h"
#include "slots/settings/settings.h"

namespace startd::daemon {

// Adds their names and descriptors to the message. A file that cannot be opened is named in the log.
void attach_secrets(const config::SecuritySettings& settings, ChannelMessage& message);
pool::Credentials read_secrets(const ChannelMessage& message);

}  // namespace startd::daemon
