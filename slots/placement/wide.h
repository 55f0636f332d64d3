// Where a job of several CPUs goes: the best of the drafts that each domain allows. Private to this layer.
#pragma once

#include <vector>

#include "slots/placement/occupancy.h"

namespace startd::placement {

// Open CPUs for a new job, ascending; movers may still be on them. `count` CPUs have to be free.
std::vector<int> choose_wide(const Occupancy& occupancy, const Survey& survey, int count, const CpuSet& near);

// The widest jobs that choose_wide() keeps in one domain.
LargestFree widest_in_one_domain(const Machine& machine, const Survey& survey);

}  // namespace startd::placement
