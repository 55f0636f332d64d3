// Reads a file that a configuration names.
#pragma once

#include <string>

#include "probes/base/result.h"

namespace startd::config {

// Refuses a pipe, a socket and any device but /dev/null, on which a read could wait for ever.
Result<std::string> read_named_file(const std::string& path);

}  // namespace startd::config
