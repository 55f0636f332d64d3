// Where one-CPU jobs go: when they start, and when they are moved. Private to this layer.
#pragma once

#include <span>

#include "slots/placement/crossing.h"
#include "slots/placement/occupancy.h"

namespace startd::placement {

// A free CPU for a new job. One has to exist.
int choose_single(const Occupancy& occupancy, const Survey& survey, const Request& request);

// The least crowded allowed CPU of the whole machine; the first of equals.
int least_crowded(const Occupancy& occupancy);

// Gives each of these movers the best CPU of its new node.
void cross(Occupancy& occupancy, std::span<const Crossing> crossings);

// Moves the movers off CPUs that a new job has just taken. `taken` is sorted.
void step_aside(Occupancy& occupancy, std::span<const int> taken);

// Moves movers within their nodes until none could have a less crowded or a faster CPU.
void spread(Occupancy& occupancy);

}  // namespace startd::placement
