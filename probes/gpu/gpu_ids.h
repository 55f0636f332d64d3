// How GPUs are named, as condor_gpu_discovery names them.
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
// be ambiguous; "CUDA" and its ordinal where it has none. One of AMD's gets "GPU" and its ordinal.
void name_gpus(std::vector<Gpu>& gpus);

// Whether one item of a list such as CUDA_VISIBLE_DEVICES names it: by ordinal, also with letters before
// it, or by the start of a UUID.
bool is_named_by(const Gpu& gpu, std::string_view item);

// Clears `is_ours` of the vendor's GPUs that a value of CUDA_VISIBLE_DEVICES, or of its like, leaves out. As
// for CUDA, the list ends at the first item that names none.
void keep_visible(std::vector<Gpu>& gpus, bool of_amd, std::string_view list);

}  // namespace startd::probes
