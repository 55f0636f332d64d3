// Where the log lines of `agent serve` go.
#pragma once

#include <optional>
#include <string>

#include "slots/settings/settings.h"

namespace startd::node {

// To standard error, which may be the journal, and to AgentLog in `folder`. Under the journal the file is
// kept only if LOG is set.
void direct_log(const config::DaemonSettings& settings, const std::optional<std::string>& folder);

}  // namespace startd::node
