// Where a job of several CPUs goes: the best of the drafts that each domain allows. Private to this layer.
#pragma once

#include <vector>

#include "slots/placement/crossing.h"
#include "slots/placement/occupancy.h"

namespace startd::placement {

struct WideChoice {
  std::vector<int> cpus;  // open ones, ascending; movers may still be on them
  std::vector<Crossing> crossings;
};

// As many CPUs as the request asks for have to be free. Moves nobody, but may rule that a mover cannot cross.
WideChoice choose_wide(Occupancy& occupancy, const Survey& survey, const Request& request);

// The widest jobs that choose_wide() keeps in one domain without crossings.
LargestFree widest_in_one_domain(const Machine& machine, const Survey& survey);

}  // namespace startd::placement
