// The programs and accounts that a configuration names, and that this host lacks.
#pragma once

#include <vector>

#include "slots/settings/settings.h"

namespace startd::cli {

std::vector<config::Finding> check_host_has(const config::Settings& settings);

}  // namespace startd::cli
