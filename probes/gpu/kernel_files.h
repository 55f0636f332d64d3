// What the kernel's files say of GPUs. Reading them calls into the driver, so only a driver process does.
// Private to the probes. `root` is put before each path.
#pragma once

#include <string>
#include <vector>

#include "probes/gpu/gpu_use.h"
#include "probes/machine.h"

namespace startd::probes {

inline constexpr const char* kNvidiaGpusFolder = "/proc/driver/nvidia/gpus";
inline constexpr const char* kAmdNodesFolder = "/sys/class/kfd/kfd/topology/nodes";

// In the order of the PCI bus, with no more than name, UUID, address and nodes.
std::vector<Gpu> list_nvidia_cards(const std::string& root = "");
// /dev/nvidia<minor>, and the card's nodes in /dev/dri.
std::vector<DeviceNode> nvidia_nodes(unsigned minor, const std::string& pci_bus_id,
                                     const std::string& root = "");
// Those in /dev/nvidia-caps that admit to one MIG instance of the GPU /dev/nvidia<minor>.
std::vector<DeviceNode> mig_nodes(unsigned minor, unsigned gpu_instance, unsigned compute_instance,
                                  const std::string& root = "");

// In ROCm's order.
std::vector<Gpu> list_amd_gpus(const std::string& root = "");
GpuSample sample_amd_gpu(const std::string& handle, const std::string& root = "");

// The CPUs near a PCI device; none if the kernel does not say.
CpuSet cpus_near_device(const std::string& pci_bus_id, const std::string& root = "");

}  // namespace startd::probes
