// Runs a program that the configuration names, without a shell, and returns its standard output.
//
// Fails if it cannot start, ends with a status other than 0, or goes past the time or size in limits.h.
#pragma once

#include <string>
#include <vector>

#include "probes/base/result.h"
#include "slots/config/config.h"

namespace startd::config {

Result<std::string> program_output(const std::vector<std::string>& arguments, const Environment& environment);

}  // namespace startd::config
