// The kernel's pressure stall information.
#pragma once

#include <string_view>
#include <vector>

namespace startd::probes {

struct Pressure {
  std::string_view resource;
  double percent = 0;  // of the last 10 seconds, in which some task waited for it
};

// Of the whole machine. Empty if the kernel keeps none.
std::vector<Pressure> read_pressure();

}  // namespace startd::probes
