#include "slots/config/check.h"

#include "slots/config/compile.h"

namespace startd::config {

std::vector<Finding> startup_warnings(const Config& config) { return config.warnings(); }

}  // namespace startd::config
