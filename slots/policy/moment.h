// A point in time on two clocks. Durations are taken from the uptime, so that setting the clock neither
// ends a job's retirement nor extends it.
#pragma once

#include <cstdint>

namespace startd::policy {

using Seconds = std::int64_t;

struct Moment {
  Seconds uptime = 0;
  Seconds wall = 0;  // since the epoch

  // The wall time of another uptime.
  Seconds wall_at(Seconds other_uptime) const { return wall + (other_uptime - uptime); }
};

}  // namespace startd::policy
