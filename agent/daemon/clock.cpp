#include "agent/daemon/clock.h"

#include <cmath>
#include <ctime>

namespace startd::daemon {

policy::Moment now() {
  timespec wall{};
  timespec up{};
  clock_gettime(CLOCK_REALTIME, &wall);
  clock_gettime(CLOCK_MONOTONIC, &up);
  // Both count whole seconds in step, or a time derived from an uptime would flicker between two values.
  const double fraction = static_cast<double>(up.tv_nsec - wall.tv_nsec) / 1e9;
  return {.uptime = up.tv_sec + std::lround(fraction), .wall = wall.tv_sec};
}

}  // namespace startd::daemon
