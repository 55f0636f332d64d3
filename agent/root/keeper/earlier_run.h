// Lets a start with another RUN find the jobs that are recorded in the last one. A note in SPOOL names it.
#pragma once

#include <optional>
#include <string>

#include "slots/settings/settings.h"

namespace startd::root {

// The folder that this node last kept its records in, if that is not RUN and has a claim, a job or a drain.
std::optional<std::string> earlier_run_folder(const config::Settings& settings, const std::string& spool);
void note_run_folder(const config::Settings& settings, const std::string& spool, const std::string& folder);

}  // namespace startd::root
