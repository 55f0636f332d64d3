#pragma once

#include "agent/pool/options.h"
#include "slots/settings/settings.h"

namespace startd::daemon {

pool::PoolOptions pool_options(const config::Settings& settings, uid_t daemon_uid);

}  // namespace startd::daemon
