// The agent under the name condor_master, so that a pilot's script needs no edit.
#pragma once

#include <string>
#include <vector>

#include "probes/base/result.h"

namespace startd::cli {

// Does what the master's flags ask of the process, such as going to the background, and gives the words of
// the `agent` command that does the rest. With -k, it exits once it has stopped that other master.
Result<std::vector<std::string>> start_as_master(const std::vector<std::string>& flags);

}  // namespace startd::cli
