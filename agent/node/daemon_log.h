// Where the log lines of `agent serve` go.
#pragma once

#include <sys/types.h>

#include <string>

#include "slots/settings/settings.h"

namespace startd::node {

// To standard error, which may be the journal, and to AgentLog in `folder`. Under the journal the file is
// kept only if LOG is set.
void direct_log(const config::DaemonSettings& settings, const std::string& folder);
// The same for the keeper and its helpers. It holds no descriptor, and writes the file as the daemon's
// account.
void direct_keepers_log(const config::DaemonSettings& settings, const std::string& folder, uid_t uid,
                        gid_t gid);

// In the daemon: AgentLog or AgentLog.old. Where only the journal has the log, its latest lines.
Result<std::string> read_log(const config::DaemonSettings& settings, const std::string& folder, bool old);

}  // namespace startd::node
