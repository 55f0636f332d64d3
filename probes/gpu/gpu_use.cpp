#include "probes/gpu/gpu_use.h"

#include <algorithm>

namespace startd::probes {

GpuUse GpuUse::between(const GpuSample& before, const GpuSample& now, double elapsed) {
  GpuUse use{.seconds = now.busy ? elapsed : 0,
             .busy_seconds = now.busy.value_or(0) * elapsed,
             .peak_memory_mib = now.memory_mib,
             .has_failed = now.has_failed};
  // The counter starts anew with the driver.
  if (before.total_joules && now.total_joules >= before.total_joules) {
    use.joules = *now.total_joules - *before.total_joules;
  } else if (now.watts) {
    use.joules = *now.watts * elapsed;
  }
  return use;
}

void GpuUse::add(const GpuUse& later) {
  seconds += later.seconds;
  busy_seconds += later.busy_seconds;
  peak_memory_mib = std::max(peak_memory_mib, later.peak_memory_mib);
  if (later.joules) joules = joules.value_or(0) + *later.joules;
  has_failed = later.has_failed;
}

}  // namespace startd::probes
