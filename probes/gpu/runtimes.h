// The libraries through which jobs reach a GPU. Only a driver process loads them. Private to the probes.
#pragma once

#include <vector>

#include "probes/base/result.h"
#include "probes/machine.h"

namespace startd::probes {

// Starts CUDA, and gives its GPUs in its order, with UUID, memory, clock and compute units. None only if CUDA
// is not installed. Makes no context, which would take memory and lock out a job in exclusive mode.
Result<std::vector<Gpu>> list_cuda_gpus();

// Adds ROCm's version to AMD's GPUs. Without ROCm they are not ours: most are only a desktop's graphics.
void add_rocm_version(std::vector<Gpu>& gpus);

}  // namespace startd::probes
