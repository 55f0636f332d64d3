// The GPUs that an hwloc XML file lists. As on a live machine, only NVIDIA's and AMD's count.
#include <algorithm>
#include <map>

#include "probes/base/text.h"
#include "probes/cpu/hwloc_session.h"
#include "probes/gpu/gpu_ids.h"

namespace startd::probes {
namespace {

bool is_cuda_device(hwloc_obj_t device) {
  const std::string_view name = device->name ? device->name : "";
  if (name.starts_with("cuda") || name.starts_with("nvml")) return true;
  return name.starts_with("opencl") && info_of(device, "GPUVendor").value_or("").starts_with("NVIDIA");
}

bool is_rocm_device(hwloc_obj_t device) {
  const std::string_view name = device->name ? device->name : "";
  const std::string vendor = info_of(device, "GPUVendor").value_or("");
  return name.starts_with("rsmi") ||
         (name.starts_with("opencl") && info_of(device, "OpenCLDeviceType") == "GPU" &&
          (vendor.starts_with("Advanced Micro") || vendor.starts_with("AMD")));
}

void add_device_details(hwloc_obj_t device, Gpu& gpu) {
  if (const auto model = info_of(device, "GPUModel")) gpu.name = printable(*model);
  if (const auto uuid = info_of(device, "NVIDIAUUID")) {
    const std::string bare = bare_uuid(*uuid);
    if (!bare.empty() && bare.find_first_not_of("0123456789abcdefABCDEF-") == std::string::npos)
      gpu.uuid = bare;
  }
  for (const char* key : {"CUDAGlobalMemorySize", "RSMIVRAMSize", "OpenCLGlobalMemorySize"}) {
    const std::string size = info_of(device, key).value_or("");
    if (const auto kib = parse_integer(size.substr(0, size.find("KiB")))) gpu.memory_mib = *kib / kKiB;
  }
  gpu.near_cpus = {};
  for (hwloc_obj_t above = device; above != nullptr && gpu.near_cpus.empty(); above = above->parent) {
    if (above->cpuset != nullptr) gpu.near_cpus = to_cpu_set(above->cpuset);
  }
}

}  // namespace

std::vector<Gpu> gpus_of(hwloc_topology_t hwloc) {
  std::vector<Gpu> gpus;
  // The back ends' entries for one GPU share a parent. Where that is no PCI device it may hold several GPUs,
  // which each back end lists in the same order.
  std::map<std::pair<hwloc_obj_t, char>, int> seen_by_back_end;
  std::map<std::pair<hwloc_obj_t, int>, std::size_t> positions;
  for (hwloc_obj_t device = nullptr; (device = hwloc_get_next_osdev(hwloc, device)) != nullptr;) {
    const bool is_amd = is_rocm_device(device);
    if (!is_amd && !is_cuda_device(device)) continue;
    const int ordinal = seen_by_back_end[{device->parent, device->name[0]}]++;
    const auto [position, is_new] = positions.try_emplace({device->parent, ordinal}, gpus.size());
    if (is_new) {
      const auto earlier = static_cast<int>(std::ranges::count(gpus, is_amd, &Gpu::is_amd));
      gpus.push_back({.is_amd = is_amd, .ordinal = earlier});
    }
    Gpu& gpu = gpus[position->second];
    add_device_details(device, gpu);
    if (device->parent->type == HWLOC_OBJ_PCI_DEVICE) {
      const auto& pci = device->parent->attr->pcidev;
      gpu.pci_bus_id = pci_bus_id(pci.domain, pci.bus, pci.dev, pci.func);
    }
  }
  name_gpus(gpus);
  return gpus;
}

}  // namespace startd::probes
