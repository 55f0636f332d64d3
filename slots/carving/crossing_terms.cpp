#include "slots/carving/crossing_terms.h"

#include <algorithm>

namespace startd::slots {
namespace {

// MEMORY may promise more than there is, and a described machine may not say what its nodes have.
std::int64_t capacity_of(const Layout& layout, const probes::NumaNode& node) {
  double all_bytes = 0;
  for (const probes::NumaNode& each : layout.topology.numa_nodes)
    all_bytes += static_cast<double>(each.memory_bytes);
  const double share = all_bytes > 0 ? static_cast<double>(node.memory_bytes) / all_bytes
                                     : 1.0 / static_cast<double>(layout.topology.numa_nodes.size());
  return std::max(node.memory_bytes / kMiB,
                  static_cast<std::int64_t>(share * static_cast<double>(layout.total.memory_mib)));
}

}  // namespace

int home_node(const Layout& layout, const Allocation& allocation) {
  if (allocation.resources.cpus != 1) return -1;
  // A memory-only node repeats the CPUs of an earlier one.
  const auto home = std::ranges::find_if(layout.topology.numa_nodes, [&](const probes::NumaNode& node) {
    return node.cpus.intersects(allocation.cpus);
  });
  return home == layout.topology.numa_nodes.end() || home->cpus.includes(layout.topology.cpus) ? -1
                                                                                               : home->id;
}

std::int64_t memory_to_cross(const Allocation& allocation, std::int64_t now) {
  const bool is_small = allocation.portable_mib > 0 && allocation.portable_mib <= kMostPortableMib;
  // Its GPUs cannot come along.
  if (!is_small || now < allocation.rests_until || !allocation.devices.empty()) return 0;
  // It may yet grow to what it asked for.
  return std::max(allocation.portable_mib, allocation.resources.memory_mib);
}

std::int64_t spare_memory(const Layout& layout, std::span<const Allocation> allocations,
                          const CrossingFacts& facts, int node) {
  const probes::NumaNode& where = *std::ranges::find(layout.topology.numa_nodes, node, &probes::NumaNode::id);
  std::int64_t spare = capacity_of(layout, where);
  for (const Allocation& held : allocations) {
    if (!held.cpus.intersects(where.cpus)) continue;
    const std::int64_t mib = held.resources.memory_mib;
    spare -= where.cpus.includes(held.cpus) ? mib : mib * (held.cpus & where.cpus).size() / held.cpus.size();
  }
  return facts.available_mib ? std::min(spare, facts.available_mib(node).value_or(spare)) : spare;
}

}  // namespace startd::slots
