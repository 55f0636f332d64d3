#include "probes/gpu/gpu_ids.h"

#include <map>

namespace startd::probes {

std::string bare_uuid(std::string_view uuid) {
  if (uuid.starts_with("GPU-")) uuid.remove_prefix(4);
  return std::string(uuid);
}

std::string pci_bus_id(unsigned domain, unsigned bus, unsigned device, unsigned function) {
  return fmt::format("{:04X}:{:02X}:{:02X}.{:X}", domain, bus, device, function);
}

void name_gpus(std::vector<Gpu>& gpus) {
  constexpr std::size_t kShortUuidDigits = 8;
  std::map<std::string, int> uses;
  for (const Gpu& gpu : gpus) {
    if (!gpu.uuid) continue;
    ++uses[gpu.uuid->substr(0, kShortUuidDigits)];
    if (gpu.uuid->size() > kShortUuidDigits) ++uses[*gpu.uuid];
  }
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    Gpu& gpu = gpus[i];
    if (!gpu.id.empty()) continue;
    if (!gpu.uuid || uses[*gpu.uuid] > 1) {
      gpu.id = fmt::format("CUDA{}", i);
      continue;
    }
    const std::string prefix = gpu.uuid->substr(0, kShortUuidDigits);
    gpu.id = "GPU-" + (uses[prefix] == 1 ? prefix : *gpu.uuid);
  }
}

}  // namespace startd::probes
