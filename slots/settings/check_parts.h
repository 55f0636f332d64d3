// The parts of check().
#pragma once

#include <vector>

#include "slots/config/config.h"
#include "slots/settings/settings.h"

namespace startd::config {

std::vector<Finding> check_names(const Config& config);
std::vector<Finding> check_policy_attributes(const Config& config, const Settings& settings);
std::vector<Finding> check_security(const Config& config, const Settings& settings);

}  // namespace startd::config
