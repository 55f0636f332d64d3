// The knobs for jobs' credentials. The keeper reads them too, for the credential monitor.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "slots/settings/knob.h"

namespace startd::node {

struct CredentialSettings {
  std::int64_t refresh_seconds = 0;
  std::string ticket_folder;
  std::int64_t ticket_seconds = 0;
  std::int64_t monitor_seconds = 0;
  std::int64_t sweep_delay = 0;
  std::int64_t sweep_interval = 0;
  std::string monitor;
  config::StringList monitor_arguments;
};

std::span<const config::Knob> credential_knobs();
// Empty unless the agent is to run it.
std::vector<std::string> monitor_command(const config::Settings& settings);

}  // namespace startd::node
