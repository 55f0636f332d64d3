// The part of SlotManager that keeps jobs off the CPUs of other agents on the same host.
#include <algorithm>

#include "slots/carving/slot_manager.h"

namespace startd::slots {

CpuSet SlotManager::held_cpus() const {
  CpuSet held;
  for (const Allocation& allocation : allocations_) held |= allocation.cpus;
  return held;
}

bool SlotManager::is_shared(const CpuSet& cpus) const {
  return std::ranges::any_of(neighbours_,
                             [&](const Neighbour& other) { return other.cpus.intersects(cpus); });
}

// They come last, so the index of a move is still that of an allocation.
std::vector<placement::Holding> SlotManager::with_neighbours(std::vector<placement::Holding> holdings) const {
  // The placer would as soon let such a job share with one of ours. It waits for leave_shared_cpus().
  for (placement::Holding& holding : holdings) holding.movable = holding.movable && !is_shared(holding.cpus);
  for (const Neighbour& neighbour : neighbours_) holdings.push_back({neighbour.cpus});
  return holdings;
}

Result<placement::Placement> SlotManager::place(const std::vector<placement::Holding>& holdings,
                                                const placement::Request& request) const {
  if (neighbours_.empty()) return placer_.place(holdings, request);
  const std::vector<placement::Holding> all = with_neighbours(holdings);
  placement::Request apart = request;
  apart.may_share = false;
  if (Result<placement::Placement> placed = placer_.place(all, apart)) return placed;
  // The other agent's slots may lie just where ours do. unclaimed() makes up for what another slot loses.
  apart.allowed = layout_->topology.cpus;
  if (Result<placement::Placement> placed = placer_.place(all, apart)) return placed;
  if (request.may_share) return placer_.place(all, request);

  // The host is full. We share the least loaded of the neighbours' CPUs, and still none of our own.
  TRY(placer_.place(holdings, request));
  for (const placement::Holding& holding : holdings) apart.allowed -= holding.cpus;
  CpuSet of_containers = apart.allowed;
  for (const Neighbour& neighbour : neighbours_) {
    if (!neighbour.is_contained) of_containers -= neighbour.cpus;
  }
  if (placer_.count(of_containers) >= request.count) apart.allowed = of_containers;
  apart.may_share = true;
  return placer_.place(with_neighbours({}), apart);
}

std::vector<Move> SlotManager::leave_shared_cpus() {
  std::vector<Move> moves;
  for (Allocation& held : allocations_) {
    if (!held.movable || held.resources.cpus != 1 || !is_shared(held.cpus)) continue;
    const Result<placement::Placement> placed =
        placer_.place(with_neighbours(holdings_for(0)),
                      {.allowed = layout_->topology.cpus, .near = held.cpus, .movable = true});
    if (!placed) continue;
    held.cpus = placed->cpus;
    moves.push_back({held.name, held.cpus});
  }
  return moves;
}

}  // namespace startd::slots
