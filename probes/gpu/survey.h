// Finds this host's GPUs, and tries each.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"
#include "probes/machine.h"

namespace startd::probes {

// A fault that a job on a healthy GPU can cause.
inline constexpr std::string_view kNoMemoryForCuda = "CUDA cannot start: out of memory";

enum class SurveyDepth {
  cards,   // only the device nodes of NVIDIA's GPUs, none of which is ours
  listed,  // without starting CUDA, and so in the order of the bus
  tried,
};

struct GpuSurvey {
  // NVIDIA's in CUDA's order, then their MIG instances, then AMD's. Also those that are not ours.
  std::vector<Gpu> gpus;
  std::string problem;  // with a driver as a whole
};

// Without a driver there are none, at once. With one this takes seconds, and `patience` more for each call
// that hangs. Fails only if the drivers could not be asked.
Result<GpuSurvey> survey_gpus(const CpuSet& cpus, std::chrono::seconds patience,
                              SurveyDepth depth = SurveyDepth::tried);
bool has_gpu_driver();

}  // namespace startd::probes
