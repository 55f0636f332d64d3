#include "slots/carving/unclaimed.h"

#include <algorithm>

namespace startd::slots {
namespace {

std::vector<std::string> free_devices(const CustomResource& resource, const DeviceIds& of_slot,
                                      const DeviceIds& held_in_slot, const DeviceIds& held_on_machine) {
  std::vector<std::string> on_machine = resource.device_ids();
  for (const std::string& id : ids_of(held_on_machine, resource.name)) remove_one(on_machine, id);
  std::vector<std::string> ids = ids_of(of_slot, resource.name);
  for (const std::string& id : ids_of(held_in_slot, resource.name)) remove_one(ids, id);
  std::vector<std::string> unheld;
  for (std::string& id : ids) {
    if (remove_one(on_machine, id)) unheld.push_back(std::move(id));
  }
  return unheld;
}

}  // namespace

void Tally::Held::add(const Allocation& allocation) {
  resources += allocation.resources;
  cpus |= allocation.cpus;
  for (const auto& [name, ids] : allocation.devices) {
    std::vector<std::string>& list = devices[name];
    list.insert(list.end(), ids.begin(), ids.end());
  }
}

Tally::Tally(const Layout& layout, const placement::Placer& placer, std::span<const Allocation> allocations)
    : layout_(layout), placer_(placer), allocations_(allocations), occupied_(layout.slots.size()) {
  for (const Allocation& allocation : allocations) {
    if (!allocation.backfill) primary_.add(allocation);
    const bool has_slot = allocation.slot_id >= 1 && allocation.slot_id <= std::ssize(occupied_);
    if (has_slot && !allocation.is_dynamic()) occupied_[allocation.slot_id - 1] = true;
  }
  all_ = primary_;
  for (const Allocation& allocation : allocations) {
    if (allocation.backfill) all_.add(allocation);
  }
}

// The CPUs that no slot can hand out now, and those of slots whose jobs have gone to other slots' CPUs.
CpuSet Tally::spare_cpus() const {
  CpuSet spare = layout_.topology.cpus;
  for (const SlotSpec& slot : layout_.slots) {
    if (!slot.backfill && !is_occupied(slot)) spare -= slot.cpus;
  }
  for (const Allocation& held : allocations_) {
    if (held.backfill || held.slot_id < 1 || held.slot_id > std::ssize(layout_.slots)) continue;
    const CpuSet& home = layout_.slots[held.slot_id - 1].cpus;
    if (!home.includes(held.cpus)) spare |= home;
  }
  return spare;
}

Unclaimed Tally::unclaimed(const SlotSpec& slot) const {
  const Held& machine = slot.backfill ? all_ : primary_;
  Held own;
  for (const Allocation& allocation : allocations_) {
    if (allocation.slot_id == slot.id) own.add(allocation);
  }
  Unclaimed unclaimed{.resources = slot.resources, .allowed = slot.cpus};
  if (is_occupied(slot)) {
    unclaimed.resources.clamp_to({});
    return unclaimed;
  }

  Resources left = layout_.total;
  left -= machine.resources;
  unclaimed.resources -= own.resources;
  unclaimed.resources.clamp_to(left);

  if (!layout_.shares_cpus) {
    // A job from an earlier layout, or one that avoids another agent, may sit on this slot's CPUs, and leave
    // others unused.
    if (!slot.backfill && slot.cpus.intersects(machine.cpus - own.cpus)) unclaimed.allowed |= spare_cpus();
    const int unheld = placer_.count(unclaimed.allowed) - placer_.count(unclaimed.allowed & machine.cpus);
    unclaimed.resources.cpus = std::min<std::int64_t>(unclaimed.resources.cpus, unheld);
  }
  if (unclaimed.allowed.empty()) unclaimed.resources.cpus = 0;

  for (const CustomResource& resource : layout_.inventory.resources) {
    if (!resource.is_named()) continue;
    std::vector<std::string> ids = free_devices(resource, slot.devices, own.devices, machine.devices);
    unclaimed.resources.custom[resource.name] = static_cast<double>(ids.size());
    if (!ids.empty()) unclaimed.devices[resource.name] = std::move(ids);
  }
  return unclaimed;
}

}  // namespace startd::slots
