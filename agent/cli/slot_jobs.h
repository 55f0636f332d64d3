#pragma once

#include <vector>

#include "agent/cli/cpu_map.h"
#include "slots/classad/ad.h"

namespace startd::cli {

// The slots among the daemon's ads that hold CPUs.
std::vector<MapJob> jobs_in(const std::vector<classad::Ad>& slots);

}  // namespace startd::cli
