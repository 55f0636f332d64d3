#pragma once

#include <vector>

#include "agent/cli/command.h"

namespace startd::cli {

// Every subcommand, in the order of `agent --help`.
std::vector<Command> all_commands();

}  // namespace startd::cli
