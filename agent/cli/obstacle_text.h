// What keeps a job and a slot apart, as `agent match` and `agent why` print it. All of it is printable.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "slots/ads/obstacles.h"

namespace startd::cli {

// Cut with "..." past `most` bytes.
std::string shown(std::string_view text, std::size_t most = 400);
std::string_view name_of(slots::Party party);
// "slot1, slot2, slot3, slot4 and 12 more"
std::string names_text(std::vector<std::string> slots);
// Whole lines, indented.
std::string describe_obstacle(const slots::Obstacle& obstacle);

}  // namespace startd::cli
