#include "slots/carving/slot_manager.h"

#include <algorithm>
#include <tuple>

#include "slots/carving/device_choice.h"

namespace startd::slots {
namespace {

Error not_now(const Shortage& shortage, std::string_view where) {
  return {fmt::format("needs {}, {} {} free{}", shortage.needed, shortage.present,
                      shortage.is_singular ? "is" : "are", where),
          EAGAIN};
}

Error never(const Shortage& shortage, std::string_view holder) {
  return fail("needs {}, but {} has {}{}", shortage.needed, holder, shortage.present == "0" ? "" : "only ",
              shortage.present == "0" ? "none" : shortage.present);
}

bool is_large_enough(const SlotSpec& slot, const Request& request) {
  return !find_shortage(request, slot.resources, slot.devices);
}

bool has_one_primary_slot(const Layout& layout) {
  return std::ranges::count(layout.slots, false, &SlotSpec::backfill) == 1;
}

int fastest_kind_in(const probes::Topology& topology, const CpuSet& cpus) {
  int fastest = topology.kind_count - 1;
  for (const probes::Core& core : topology.cores) {
    if (fastest == 0) break;
    if (core.threads.intersects(cpus)) fastest = std::min(fastest, core.kind);
  }
  return fastest;
}

// Lower is better: waste no device and few CPUs of a static slot, use fast cores, keep the roomy slots.
auto fit_of(const Layout& layout, const SlotSpec& slot, const Unclaimed& unclaimed, const Request& request) {
  const bool wastes_devices = !slot.partitionable && !slot.devices.empty() && request.amounts.custom.empty();
  const std::int64_t wasted_cpus = slot.partitionable ? 0 : unclaimed.resources.cpus - request.amounts.cpus;
  return std::tuple(wastes_devices, wasted_cpus, fastest_kind_in(layout.topology, slot.cpus),
                    unclaimed.resources.cpus);
}

// Speaks of the slot that comes closest. Some slot is large enough.
Error refuse_for_now(const Layout& layout, const Tally& tally, const Request& request) {
  const SlotSpec* roomiest = nullptr;
  Unclaimed most;
  for (const SlotSpec& slot : layout.slots) {
    if (slot.backfill || tally.is_occupied(slot) || !is_large_enough(slot, request)) continue;
    Unclaimed unclaimed = tally.unclaimed(slot);
    if (roomiest != nullptr && unclaimed.resources.cpus <= most.resources.cpus) continue;
    roomiest = &slot;
    most = std::move(unclaimed);
  }
  if (roomiest == nullptr) {
    return {fmt::format("needs {}, and every slot that is large enough is busy",
                        count_of(request.amounts.cpus, "CPU")),
            EAGAIN};
  }
  return not_now(
      *find_shortage(request, most.resources, most.devices),
      has_one_primary_slot(layout) ? "" : fmt::format(" in {}, the emptiest slot", roomiest->name));
}

// Whole devices, and no entry for what was not asked for.
Resources granted_amounts(const Request& request, const Unclaimed& unclaimed, const DeviceIds& devices) {
  Resources amounts = request.amounts;
  amounts.swap_kib = std::min(amounts.swap_kib, unclaimed.resources.swap_kib);
  std::erase_if(amounts.custom, [](const auto& entry) { return entry.second == 0; });
  for (const auto& [name, ids] : devices) amounts.custom[name] = static_cast<double>(ids.size());
  return amounts;
}

}  // namespace

SlotManager::SlotManager(std::shared_ptr<const Layout> layout)
    : layout_(std::move(layout)), placer_(layout_->topology, layout_->unit) {}

const Allocation* SlotManager::find(std::string_view name) const {
  const auto found = std::ranges::find(allocations_, name, &Allocation::name);
  return found == allocations_.end() ? nullptr : &*found;
}

const SlotSpec* SlotManager::spec_of(std::string_view name) const {
  const std::vector<SlotSpec>& slots = layout_->slots;
  if (const Allocation* allocation = find(name)) {
    const int id = allocation->slot_id;
    return id >= 1 && id <= std::ssize(slots) ? &slots[id - 1] : nullptr;
  }
  const auto found = std::ranges::find(slots, name, &SlotSpec::name);
  return found == slots.end() ? nullptr : &*found;
}

std::vector<std::string> SlotManager::slot_names() const {
  std::vector<std::tuple<int, int, std::string_view>> order;
  order.reserve(layout_->slots.size() + allocations_.size());
  for (const SlotSpec& slot : layout_->slots) order.emplace_back(slot.id, 0, slot.name);
  for (const Allocation& held : allocations_) order.emplace_back(held.slot_id, held.dynamic_id, held.name);
  std::ranges::sort(order);
  order.erase(std::unique(order.begin(), order.end()), order.end());
  std::vector<std::string> names;
  names.reserve(order.size());
  for (const auto& entry : order) names.emplace_back(std::get<std::string_view>(entry));
  return names;
}

Result<Grant> SlotManager::carve(std::string_view parent, const Request& request) {
  const SlotSpec* slot = spec_of(parent);
  if (slot == nullptr || slot->name != parent || !slot->partitionable) {
    return fail("{} is not a partitionable slot", parent);
  }
  TRY(check_amounts(request.amounts));
  if (const auto shortage = find_shortage(request, slot->resources, slot->devices)) {
    return never(*shortage, slot->name);
  }
  const Unclaimed room = unclaimed(*slot);
  if (const auto shortage = find_shortage(request, room.resources, room.devices))
    return not_now(*shortage, "");
  return grant(*slot, room, request);
}

Result<Grant> SlotManager::occupy(std::string_view name) {
  if (const Allocation* held = find(name); held != nullptr && !held->is_dynamic()) {
    return Grant{.allocation = *held, .why = "already occupied"};
  }
  const SlotSpec* slot = spec_of(name);
  if (slot == nullptr || slot->name != name || slot->partitionable)
    return fail("{} is not a static slot", name);
  const Unclaimed room = unclaimed(*slot);
  if (room.resources.cpus == 0 || room.resources.memory_mib == 0) {
    return Error{
        fmt::format("other jobs hold the {} of {}", room.resources.cpus == 0 ? "CPUs" : "memory", name),
        EAGAIN};
  }
  return grant(*slot, room, {.amounts = room.resources});
}

Result<> SlotManager::could_ever_take(const Request& request) const {
  TRY(check_amounts(request.amounts));
  for (const auto& [name, amount] : request.amounts.custom) {
    const CustomResource* resource = layout_->inventory.find(name);
    if (resource == nullptr || resource->faults().empty()) continue;
    if (const std::size_t working = resource->device_ids().size(); amount > static_cast<double>(working))
      return fail("needs {:.12g} of {}, which has {} in working order; {}", amount, name, working,
                  join(resource->faults(), "; "));
  }
  const SlotSpec* largest = nullptr;
  for (const SlotSpec& slot : layout_->slots) {
    if (slot.backfill) continue;
    if (is_large_enough(slot, request)) return {};
    if (largest == nullptr || slot.resources.cpus > largest->resources.cpus) largest = &slot;
  }
  if (largest == nullptr) return fail("this machine has only backfill slots");
  DeviceIds devices;
  for (const CustomResource& resource : layout_->inventory.resources) {
    devices[resource.name] = resource.device_ids();
  }
  if (const auto shortage = find_shortage(request, layout_->total, devices))
    return never(*shortage, "this machine");
  return never(*find_shortage(request, largest->resources, largest->devices),
               fmt::format("a job must fit one slot, and the widest, {},", largest->name));
}

Result<Grant> SlotManager::take(const Request& request) {
  TRY(could_ever_take(request));
  const Tally tally(*layout_, placer_, allocations_);
  const SlotSpec* best = nullptr;
  Unclaimed best_room;
  for (const SlotSpec& slot : layout_->slots) {
    if (slot.backfill || tally.is_occupied(slot) || slot.resources.cpus < request.amounts.cpus) continue;
    // Of equal static slots the first will do.
    if (best != nullptr && !slot.partitionable && layout_->topology.kind_count == 1 &&
        slot.resources == best_room.resources) {
      continue;
    }
    Unclaimed room = tally.unclaimed(slot);
    if (find_shortage(request, room.resources, room.devices)) continue;
    if (best == nullptr ||
        fit_of(*layout_, slot, room, request) < fit_of(*layout_, *best, best_room, request)) {
      best = &slot;
      best_room = std::move(room);
    }
  }
  if (best == nullptr) return refuse_for_now(*layout_, tally, request);
  return grant(*best, best_room, request);
}

Result<Grant> SlotManager::grant(const SlotSpec& slot, const Unclaimed& unclaimed, const Request& request) {
  DeviceChoice choice = choose_devices(layout_->inventory, unclaimed, request, allocations_, placer_);
  const int count = static_cast<int>(request.amounts.cpus);
  const bool movable = request.movable && slot.partitionable;
  std::vector<placement::Holding> holdings = holdings_for(slot.id, std::move(recycled_));
  if (!slot.backfill && !layout_->shares_cpus) displace_backfill(holdings, unclaimed.allowed, count);
  const bool is_portable = movable && request.portable_mib > 0 && request.portable_mib <= kMostPortableMib &&
                           choice.devices.empty();
  Result<placement::Placement> placed =
      place(holdings,
            {.count = count,
             .allowed = unclaimed.allowed,
             .near = std::move(choice.near),
             .movable = movable && count == 1,
             .portable = is_portable && count == 1,
             .may_share = layout_->shares_cpus,
             .spare_mib = [this](int node) { return spare_memory(*layout_, allocations_, facts_, node); }});
  recycled_ = std::move(holdings);
  if (!placed) return Error{placed.error().message, EAGAIN};

  const int dynamic_id = slot.partitionable ? next_dynamic_id(slot.id) : 0;
  Resources amounts = granted_amounts(request, unclaimed, choice.devices);
  std::vector<Move> moves = apply(placed->moves);
  allocations_.push_back({.name = dynamic_id == 0 ? slot.name : fmt::format("{}_{}", slot.name, dynamic_id),
                          .slot_id = slot.id,
                          .dynamic_id = dynamic_id,
                          .type_id = slot.type_id,
                          .backfill = slot.backfill,
                          .resources = std::move(amounts),
                          .devices = std::move(choice.devices),
                          .cpus = std::move(placed->cpus),
                          .movable = movable});
  if (home_node(*layout_, allocations_.back()) >= 0) allocations_.back().portable_mib = request.portable_mib;
  return Grant{allocations_.back(), std::move(placed->why), std::move(moves)};
}

std::vector<Move> SlotManager::release(std::string_view name) {
  const auto found = std::ranges::find(allocations_, name, &Allocation::name);
  if (found == allocations_.end()) return {};
  const SlotSpec* parent = found->is_dynamic() ? spec_of(name) : nullptr;
  allocations_.erase(found);
  if (parent == nullptr) return {};
  recycled_ = with_neighbours(holdings_for(parent->id, std::move(recycled_)));
  return apply(placer_.rebalance(recycled_, parent->cpus));
}

void SlotManager::set_movable(std::string_view name, bool movable) {
  const auto found = std::ranges::find(allocations_, name, &Allocation::name);
  if (found != allocations_.end()) found->movable = movable && found->is_dynamic();
}

void SlotManager::set_portable(std::string_view name, std::int64_t portable_mib) {
  const auto found = std::ranges::find(allocations_, name, &Allocation::name);
  if (found != allocations_.end()) found->portable_mib = home_node(*layout_, *found) >= 0 ? portable_mib : 0;
}

// One for each allocation, in the same order. Only the children of this slot may be moved.
std::vector<placement::Holding> SlotManager::holdings_for(int slot_id,
                                                          std::vector<placement::Holding> recycled) const {
  recycled.resize(allocations_.size());
  for (std::size_t i = 0; i < recycled.size(); ++i) {
    const Allocation& held = allocations_[i];
    recycled[i].cpus = held.cpus;
    recycled[i].movable = held.movable && held.slot_id == slot_id && held.resources.cpus == 1;
    recycled[i].portable_mib = memory_to_cross(held, facts_.now);
  }
  return recycled;
}

// Overlooks backfill jobs, the newest first, until `count` CPUs are free. conflicts() will name them.
void SlotManager::displace_backfill(std::vector<placement::Holding>& holdings, const CpuSet& allowed,
                                    int count) const {
  for (std::size_t i = holdings.size(); i-- > 0;) {
    if (!allocations_[i].backfill || !holdings[i].cpus.intersects(allowed)) continue;
    CpuSet held;
    for (const placement::Holding& holding : holdings) held |= holding.cpus;
    if (placer_.count(allowed) - placer_.count(allowed & held) >= count) return;
    holdings[i] = {};
  }
}

std::vector<Move> SlotManager::apply(const std::vector<placement::Move>& moves) {
  std::vector<Move> named;
  named.reserve(moves.size());
  for (const placement::Move& move : moves) {
    Allocation& held = allocations_[move.holding];
    held.cpus = move.cpus;
    if (move.crosses) held.rests_until = facts_.now + kCrossingRestSeconds;
    named.push_back({held.name, move.cpus, move.crosses});
  }
  return named;
}

int SlotManager::next_dynamic_id(int slot_id) const {
  std::vector<char> is_used(allocations_.size() + 2);
  for (const Allocation& held : allocations_) {
    if (held.slot_id == slot_id && held.dynamic_id < std::ssize(is_used)) is_used[held.dynamic_id] = 1;
  }
  return static_cast<int>(std::find(is_used.begin() + 1, is_used.end(), 0) - is_used.begin());
}

Unclaimed SlotManager::unclaimed(const SlotSpec& slot) const {
  return Tally(*layout_, placer_, allocations_).unclaimed(slot);
}

placement::LargestFree SlotManager::largest_free(const SlotSpec& slot) const {
  const Unclaimed room = unclaimed(slot);
  std::vector<placement::Holding> holdings = holdings_for(slot.id);
  for (std::size_t i = 0; i < holdings.size(); ++i) {
    if (allocations_[i].backfill && !slot.backfill) holdings[i] = {};
  }
  // Where CPUs are shared, the count is the only limit.
  if (layout_->shares_cpus) holdings.clear();
  const placement::LargestFree largest = placer_.largest_free(holdings, room.allowed);
  const int count = static_cast<int>(room.resources.cpus);
  return {.numa = std::min(largest.numa, count), .l3 = std::min(largest.l3, count)};
}

CpuSet SlotManager::idle_cpus() const {
  CpuSet idle;
  for (const SlotSpec& slot : layout_->slots) idle |= slot.cpus;
  return idle - held_cpus();
}

CpuSet SlotManager::numa_nodes_of(const CpuSet& cpus) const {
  CpuSet nodes;
  CpuSet unexplained = cpus;
  // A memory-only node repeats the CPUs of an earlier one, and is left out.
  for (const probes::NumaNode& node : layout_->topology.numa_nodes) {
    if (node.cpus.intersects(unexplained)) nodes.insert(node.id);
    unexplained -= node.cpus;
  }
  return nodes;
}

}  // namespace startd::slots
