#pragma once

#include "agent/pool/options.h"
#include "probes/base/channel.h"
#include "slots/settings/settings.h"

namespace startd::daemon {

pool::NetworkOptions network_options(const config::Settings& settings);
pool::PoolOptions pool_options(const config::Settings& settings, uid_t daemon_uid);
// Reads the files that the keeper has attached.
pool::Credentials read_secrets(const ChannelMessage& message);

}  // namespace startd::daemon
