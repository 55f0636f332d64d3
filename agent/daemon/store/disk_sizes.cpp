#include "agent/daemon/store/disk_sizes.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "probes/base/field_list.h"

namespace startd::daemon {
namespace {

// Other programs' files come and go, and the slots need not follow each.
constexpr std::int64_t kGrowthDivisor = 20;

using StoredVolumes = std::vector<std::pair<std::string, slots::Volume>>;

constexpr auto kVolumeFields = [](auto& volumes, auto& field) {
  field.nested("volume", volumes, [](auto& volume, auto& part) {
    part("folder", volume.first);
    part("id", volume.second.id);
    part("kib", volume.second.free_kib);
  });
};

void raise_volume(slots::Volumes& volumes, const slots::Volume& least) {
  for (auto& [folder, volume] : volumes) {
    if (volume.id == least.id) volume.free_kib = std::max(volume.free_kib, least.free_kib);
  }
}

}  // namespace

Result<DiskSizes> DiskSizes::from_fields(const Fields& fields) {
  const StoredVolumes stored = TRY(read_fields<StoredVolumes>(fields, kVolumeFields));
  return DiskSizes{{stored.begin(), stored.end()}};
}

Fields DiskSizes::to_fields() const {
  return write_fields(StoredVolumes(volumes.begin(), volumes.end()), kVolumeFields);
}

void DiskSizes::keep(const DiskSizes& earlier) {
  for (const auto& [folder, volume] : earlier.volumes) raise_volume(volumes, volume);
}

bool DiskSizes::grow(const std::map<std::string, std::int64_t>& free_kib_by_folder) {
  bool has_grown = false;
  for (const auto& [folder, kib] : free_kib_by_folder) {
    const auto known = volumes.find(folder);
    if (known == volumes.end() || kib - kib / kGrowthDivisor <= known->second.free_kib) continue;
    raise_volume(volumes, {known->second.id, kib});
    has_grown = true;
  }
  return has_grown;
}

void DiskSizes::add(const std::string& folder, std::int64_t used_kib) {
  if (const auto known = volumes.find(folder); known != volumes.end())
    raise_volume(volumes, {known->second.id, known->second.free_kib + used_kib});
}

}  // namespace startd::daemon
