// Finds NVIDIA's GPUs through NVML, which comes with the driver and is loaded only while we ask. Private to
// the probes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "probes/base/result.h"
#include "probes/machine.h"

namespace startd::probes {

// In NVML's order, which is that of the PCI bus. None if the library or the driver is absent. A GPU that is
// divided by MIG appears as its instances. One that does not answer is logged and keeps its place, without an
// id.
Result<std::vector<Gpu>> read_nvml_gpus(const std::string& library);

// Those that a value of CUDA_VISIBLE_DEVICES names, by position or by the start of a UUID. As for CUDA, the
// list ends at the first item that names none.
std::vector<Gpu> visible_gpus(const std::vector<Gpu>& gpus, std::string_view list);

// The CPUs near a PCI device; none if the kernel does not say. `root` is put before the path.
CpuSet cpus_near_device(const std::string& pci_bus_id, const std::string& root = "");

}  // namespace startd::probes
