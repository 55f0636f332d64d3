#include <algorithm>
#include <cmath>

#include "slots/sizing/apportion.h"
#include "slots/sizing/layout_steps.h"

namespace startd::slots {
namespace {

placement::Layout to_placement_layout(config::SlotDomain layout) {
  switch (layout) {
    case config::SlotDomain::socket: return placement::Layout::kSocket;
    case config::SlotDomain::numa: return placement::Layout::kNuma;
    case config::SlotDomain::l3: return placement::Layout::kL3;
    case config::SlotDomain::kind: return placement::Layout::kKind;
    case config::SlotDomain::machine: break;
  }
  return placement::Layout::kMachine;
}

// The memory that is local to each part. Empty if some part has none, or the machine does not tell.
std::vector<double> local_memory(const std::vector<SlotSpec>& parts, const probes::Topology& topology,
                                 const placement::Placer& placer) {
  std::vector<double> weights;
  for (const SlotSpec& part : parts) {
    double bytes = 0;
    for (const probes::NumaNode& node : topology.numa_nodes) {
      if (!node.cpus.intersects(part.cpus)) continue;
      bytes += static_cast<double>(node.memory_bytes) * placer.count(node.cpus & part.cpus) /
               placer.count(node.cpus);
    }
    if (bytes <= 0) return {};
    weights.push_back(bytes);
  }
  return weights;
}

void divide_field(std::vector<SlotSpec>& parts, std::int64_t Resources::*field, std::int64_t total,
                  std::span<const double> weights) {
  const std::vector<std::int64_t> amounts = divide_by_weight(total, weights);
  for (std::size_t i = 0; i < parts.size(); ++i) parts[i].resources.*field = amounts[i];
}

// Each device goes to a part that it is near, and among those to the one with the fewest.
void deal_devices(std::vector<SlotSpec>& parts, const CustomResource& resource,
                  const std::vector<std::string>& ids) {
  for (const std::string& id : ids) {
    const CpuSet& near = resource.find(id)->near;
    SlotSpec& part = *std::ranges::min_element(parts, {}, [&](const SlotSpec& candidate) {
      return std::pair(!candidate.cpus.intersects(near), ids_of(candidate.devices, resource.name).size());
    });
    part.devices[resource.name].push_back(id);
    part.resources.custom[resource.name] += 1;
  }
}

void divide_custom(std::vector<SlotSpec>& parts, const SlotSpec& whole, const CustomResource& resource,
                   std::span<const double> weights) {
  const double total = resource.is_named() ? 0 : whole.resources.amount_of(resource.name);
  const std::vector<std::int64_t> amounts = divide_by_weight(static_cast<std::int64_t>(total), weights);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i].resources.custom[resource.name] = static_cast<double>(amounts[i]);
  }
  deal_devices(parts, resource, ids_of(whole.devices, resource.name));
}

}  // namespace

std::vector<SlotSpec> split_slot(const SlotSpec& whole, const Layout& layout,
                                 const config::Settings& settings, const placement::Placer& placer) {
  std::vector<SlotSpec> parts;
  std::vector<double> weights;
  for (CpuSet& cpus : placer.partition(to_placement_layout(settings.sizing.slot_layout), whole.cpus)) {
    weights.push_back(placer.count(cpus));
    parts.push_back({.type_id = whole.type_id,
                     .partitionable = true,
                     .cpus = std::move(cpus),
                     .total_disk_kib = whole.total_disk_kib});
  }
  divide_field(parts, &Resources::cpus, whole.resources.cpus, weights);
  std::erase_if(parts, [](const SlotSpec& part) { return part.resources.cpus == 0; });

  weights.clear();
  for (const SlotSpec& part : parts) weights.push_back(static_cast<double>(part.resources.cpus));
  const std::vector<double> memory = local_memory(parts, layout.topology, placer);
  divide_field(parts, &Resources::memory_mib, whole.resources.memory_mib, memory.empty() ? weights : memory);
  divide_field(parts, &Resources::disk_kib, whole.resources.disk_kib, weights);
  divide_field(parts, &Resources::swap_kib, whole.resources.swap_kib, weights);
  for (const CustomResource& resource : layout.inventory.resources)
    divide_custom(parts, whole, resource, weights);
  return parts;
}

}  // namespace startd::slots
