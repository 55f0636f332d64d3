// The part of SlotManager that deals with allocations which no longer fit: after a restart, a
// reconfiguration or CPU hotplug, and on backfill slots.
#include <algorithm>

#include "slots/carving/slot_manager.h"
#include "slots/sizing/gpus.h"

namespace startd::slots {
namespace {

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::find(names, name) == names.end()) names.push_back(name);
}

// What the allocation holds some of, and `left` has less than none of.
void add_overdrawn(const Resources& left, const Allocation& allocation, const Inventory& inventory,
                   std::vector<std::string>& names) {
  if (left.cpus < 0) add_once(names, "Cpus");
  if (left.memory_mib < 0 && allocation.resources.memory_mib > 0) add_once(names, "Memory");
  if (left.disk_kib < 0 && allocation.resources.disk_kib > 0) add_once(names, "Disk");
  for (const auto& [name, amount] : allocation.resources.custom) {
    const CustomResource* resource = inventory.find(name);
    if (resource == nullptr || resource->is_named()) continue;
    if (left.amount_of(name) < -kAmountTolerance) add_once(names, name);
  }
}

// Takes the allocation's devices from `unheld`, and returns those that were not there.
std::vector<std::string> claim_devices(DeviceIds& unheld, const Allocation& allocation) {
  std::vector<std::string> contested;
  for (const auto& [name, ids] : allocation.devices) {
    for (const std::string& id : ids) {
      if (!remove_one(unheld[name], id)) add_once(contested, id);
    }
  }
  return contested;
}

}  // namespace

Result<> SlotManager::restore(Allocation allocation) {
  rename_held_gpus(layout_->inventory, allocation.devices);
  if (const Allocation* known = find(allocation.name)) {
    if (*known == allocation) return {};
    return fail("another job holds {}", allocation.name);
  }
  allocations_.push_back(std::move(allocation));
  return {};
}

// Up to `count` CPUs near those it has: of its own slot if possible, else of any.
CpuSet SlotManager::find_more_cpus(const Allocation& allocation, int count) const {
  const std::vector<placement::Holding> holdings = holdings_for(0);
  CpuSet near = allocation.cpus;
  for (const auto& [name, ids] : allocation.devices) {
    const CustomResource* resource = layout_->inventory.find(name);
    for (const std::string& id : ids) {
      if (const Device* device = resource != nullptr ? resource->find(id) : nullptr) near |= device->near;
    }
  }
  const SlotSpec* slot = spec_of(allocation.name);
  for (; count > 0; --count) {
    for (const CpuSet* allowed : {slot != nullptr ? &slot->cpus : nullptr, &layout_->topology.cpus}) {
      if (allowed == nullptr) continue;
      const Result<placement::Placement> placed =
          placer_.place(holdings, {.count = count,
                                   .allowed = *allowed - allocation.cpus,
                                   .near = near,
                                   .may_share = layout_->shares_cpus});
      if (placed) return placed->cpus;
    }
  }
  return {};
}

Repairs SlotManager::repair() {
  const std::vector<Allocation> before = allocations_;
  for (Allocation& held : allocations_) {
    const int lost = (held.cpus - layout_->online_cpus).size();
    if (lost == 0) continue;
    held.cpus &= layout_->online_cpus;
    // A core that lost one of its threads still counts.
    const auto short_by = static_cast<int>(held.resources.cpus) - placer_.count(held.cpus);
    held.missing_cpus = std::clamp(short_by, 0, held.missing_cpus + lost);
  }
  const auto give = [&](Allocation& held, int count) {
    const CpuSet more = find_more_cpus(held, count);
    held.cpus |= more;
    held.missing_cpus = std::max(0, held.missing_cpus - placer_.count(more));
  };
  // Keeping every job alive comes before making any of them whole.
  for (Allocation& held : allocations_) {
    if (held.cpus.empty()) give(held, 1);
  }
  for (Allocation& held : allocations_) {
    if (!held.cpus.empty() && held.missing_cpus > 0) give(held, held.missing_cpus);
  }

  Repairs repairs;
  for (std::size_t i = 0; i < allocations_.size(); ++i) {
    const Allocation& held = allocations_[i];
    if (held.cpus.empty()) {
      repairs.stranded.push_back(
          {held.name,
           fmt::format("its CPUs ({}) went offline, and no other is free", before[i].cpus.to_string()),
           before[i].cpus});
    } else if (held.cpus != before[i].cpus) {
      repairs.moves.push_back({held.name, held.cpus});
    }
  }
  return repairs;
}

std::map<std::string, std::string> SlotManager::conflicts() const {
  if (std::ranges::none_of(allocations_, &Allocation::backfill)) return {};
  Resources left = layout_->total;
  CpuSet primary_cpus;
  DeviceIds unheld;
  for (const CustomResource& resource : layout_->inventory.resources)
    unheld[resource.name] = resource.device_ids();
  for (const Allocation& held : allocations_) {
    left -= held.resources;
    if (held.backfill) continue;
    primary_cpus |= held.cpus;
    claim_devices(unheld, held);
  }

  struct Suspect {
    const Allocation* allocation = nullptr;
    std::vector<std::string> contested;
  };
  std::vector<Suspect> suspects;
  for (const Allocation& held : allocations_) {
    if (!held.backfill) continue;
    suspects.push_back({&held, claim_devices(unheld, held)});
    if (!layout_->shares_cpus && held.cpus.intersects(primary_cpus)) {
      suspects.back().contested.insert(suspects.back().contested.begin(), "Cpus");
    }
  }
  // Those that have to go anyway take the blame for shortages first, and then the newest.
  std::ranges::reverse(suspects);
  std::stable_partition(suspects.begin(), suspects.end(),
                        [](const Suspect& suspect) { return !suspect.contested.empty(); });

  std::map<std::string, std::string> conflicts;
  for (Suspect& suspect : suspects) {
    add_overdrawn(left, *suspect.allocation, layout_->inventory, suspect.contested);
    if (suspect.contested.empty()) continue;
    conflicts[suspect.allocation->name] = join(suspect.contested, ",");
    left += suspect.allocation->resources;
  }
  return conflicts;
}

}  // namespace startd::slots
