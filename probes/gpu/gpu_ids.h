// How GPUs are named, as condor_gpu_discovery names them. Private to the probes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "probes/machine.h"

namespace startd::probes {

// "6a96bd13-..." for "GPU-6a96bd13-...".
std::string bare_uuid(std::string_view uuid);

// "0000:3B:00.0"
std::string pci_bus_id(unsigned domain, unsigned bus, unsigned device, unsigned function);

// Gives each GPU that has no id "GPU-" and the first 8 digits of its UUID; the whole UUID where those would
// be ambiguous; "CUDA" and its position where it has none.
void name_gpus(std::vector<Gpu>& gpus);

}  // namespace startd::probes
