#include "probes/gpu/gpu_ids.h"

#include <algorithm>
#include <map>

#include "probes/base/text.h"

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
  for (Gpu& gpu : gpus) {
    if (!gpu.id.empty()) continue;
    if (!gpu.uuid || uses[*gpu.uuid] > 1) {
      gpu.id = fmt::format("{}{}", gpu.is_amd ? "GPU" : "CUDA", gpu.ordinal);
      continue;
    }
    const std::string prefix = gpu.uuid->substr(0, kShortUuidDigits);
    gpu.id = "GPU-" + (uses[prefix] == 1 ? prefix : *gpu.uuid);
  }
}

bool is_named_by(const Gpu& gpu, std::string_view item) {
  if (item.size() > 4 && (item.starts_with("GPU-") || item.starts_with("MIG-")))
    return equals_nocase(item, gpu.rocm_uuid) || (gpu.uuid && starts_with_nocase(*gpu.uuid, bare_uuid(item)));
  while (!item.empty() && is_letter(item.front())) item.remove_prefix(1);
  return parse_integer(item) == gpu.ordinal;
}

void keep_visible(std::vector<Gpu>& gpus, bool of_amd, std::string_view list) {
  std::vector<std::string> items = split(list);
  const auto names_none = [&](const std::string& item) {
    return std::ranges::none_of(
        gpus, [&](const Gpu& gpu) { return gpu.is_amd == of_amd && is_named_by(gpu, item); });
  };
  items.erase(std::ranges::find_if(items, names_none), items.end());
  for (Gpu& gpu : gpus) {
    const auto names_it = [&](const std::string& item) { return is_named_by(gpu, item); };
    if (gpu.is_amd == of_amd && std::ranges::none_of(items, names_it)) gpu.is_ours = false;
  }
}

}  // namespace startd::probes
