// The reason for a placement, in words. Private to this layer.
#pragma once

#include <span>
#include <string>

#include "slots/placement/occupancy.h"

namespace startd::placement {

// Describes a job on these CPUs, ascending, once it and all moves are part of the occupancy. For example:
// "2 whole cores in 1 L3 group on NUMA node 0: the best fit; moves 1 one-CPU job".
std::string explain(const Occupancy& occupancy, std::span<const int> cpus, const Request& request,
                    std::span<const Move> moves);

}  // namespace startd::placement
