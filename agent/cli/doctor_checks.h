// The checks of `agent doctor`. They create and change nothing, and advertise nothing to the pool.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/daemon/control/control_client.h"
#include "slots/settings/settings.h"

namespace startd::cli {

struct Diagnosis {
  enum class Verdict { ok, warning, fault };

  Verdict verdict = Verdict::ok;
  std::string subject;
  std::string finding;
  std::string remedy;  // empty if the finding has it
};

using Diagnoses = std::vector<Diagnosis>;
// Nothing if no daemon answers.
using RunningDaemon = std::optional<daemon::DaemonStatus>;

// Enforcement, the service account and the folders.
void examine_host(const config::Settings& settings, const RunningDaemon& running, Diagnoses& out);
// Tokens, the port and each collector.
void examine_pool(const config::Settings& settings, const RunningDaemon& running, Diagnoses& out);

}  // namespace startd::cli
