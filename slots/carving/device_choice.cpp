#include "slots/carving/device_choice.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace startd::slots {
namespace {

struct DeviceCandidate {
  const Device* device = nullptr;
  bool is_contested = false;  // a backfill job would lose it
  bool group_is_too_small = false;
  bool lacks_cpus = false;
  std::int64_t group_fit = 0;  // the smallest group that suffices, else the largest
  std::size_t group = 0;       // devices that are near the same CPUs

  auto rank() const { return std::tuple(is_contested, group_is_too_small, lacks_cpus, group_fit, group); }
};

bool backfill_holds(std::span<const Allocation> allocations, const std::string& resource,
                    const std::string& id) {
  return std::ranges::any_of(allocations, [&](const Allocation& allocation) {
    return allocation.backfill && std::ranges::count(ids_of(allocation.devices, resource), id) > 0;
  });
}

void rank_by_locality(std::vector<DeviceCandidate>& candidates, std::int64_t wanted, std::int64_t cpus,
                      const CpuSet& idle, const placement::Placer& placer) {
  for (DeviceCandidate& candidate : candidates) {
    const CpuSet& near = candidate.device->near;
    const auto is_neighbour = [&](const DeviceCandidate& other) { return other.device->near == near; };
    const std::int64_t size = std::ranges::count_if(candidates, is_neighbour);
    candidate.group = std::ranges::find_if(candidates, is_neighbour) - candidates.begin();
    candidate.group_is_too_small = size < wanted;
    candidate.lacks_cpus = placer.count(near & idle) < cpus;
    candidate.group_fit = size < wanted ? -size : size;
  }
}

}  // namespace

DeviceChoice choose_devices(const Inventory& inventory, const Unclaimed& unclaimed, const Request& request,
                            std::span<const Allocation> allocations, const placement::Placer& placer) {
  DeviceChoice choice;
  for (const auto& [name, ids] : unclaimed.devices) {
    const auto wanted = static_cast<std::int64_t>(std::ceil(request.amounts.amount_of(name)));
    if (wanted == 0) continue;
    const CustomResource& resource = *inventory.find(name);
    std::vector<DeviceCandidate> candidates;
    for (const std::string& id : ids) {
      if (request.accepts(name, id)) {
        candidates.push_back(
            {.device = resource.find(id), .is_contested = backfill_holds(allocations, name, id)});
      }
    }
    CpuSet idle = unclaimed.allowed;
    for (const Allocation& allocation : allocations) idle -= allocation.cpus;
    rank_by_locality(candidates, wanted, request.amounts.cpus, idle, placer);
    std::ranges::stable_sort(candidates, {}, &DeviceCandidate::rank);
    candidates.resize(std::min<std::size_t>(wanted, candidates.size()));
    for (const DeviceCandidate& candidate : candidates) {
      choice.devices[name].push_back(candidate.device->id);
      choice.near |= candidate.device->near;
    }
  }
  return choice;
}

}  // namespace startd::slots
