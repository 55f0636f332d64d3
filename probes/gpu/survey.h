// Finds this host's GPUs, and tries each.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "probes/base/result.h"
#include "probes/machine.h"

namespace startd::probes {

struct GpuSurvey {
  // NVIDIA's in CUDA's order, then their MIG instances, then AMD's. Also those that are not ours.
  std::vector<Gpu> gpus;
  std::string problem;  // with a driver as a whole
};

// Without a driver there are none, at once. With one this takes seconds, and `patience` more for each call
// that hangs. Fails only if the drivers could not be asked.
Result<GpuSurvey> survey_gpus(const CpuSet& cpus, std::chrono::seconds patience);

}  // namespace startd::probes
