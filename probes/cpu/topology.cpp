#include "probes/cpu/topology.h"

#include <map>

namespace startd::probes {
namespace {

void remove_from_each(std::vector<CpuSet>& groups, const CpuSet& removed) {
  for (CpuSet& group : groups) group -= removed;
  std::erase_if(groups, [](const CpuSet& group) { return group.empty(); });
}

void renumber_kinds(Topology& topology) {
  std::map<int, int> numbers;
  for (const Core& core : topology.cores) numbers[core.kind] = 0;
  int count = 0;
  for (auto& [kind, number] : numbers) number = count++;
  for (Core& core : topology.cores) core.kind = numbers[core.kind];
  topology.kind_count = count > 0 ? count : 1;
}

}  // namespace

Topology without_cpus(Topology topology, const CpuSet& removed) {
  topology.cpus -= removed;
  for (Core& core : topology.cores) core.threads -= removed;
  std::erase_if(topology.cores, [](const Core& core) { return core.threads.empty(); });
  for (Cache& cache : topology.caches) cache.cpus -= removed;
  std::erase_if(topology.caches, [](const Cache& cache) { return cache.cpus.empty(); });
  for (NumaNode& node : topology.numa_nodes) node.cpus -= removed;
  remove_from_each(topology.sockets, removed);
  remove_from_each(topology.l3_groups, removed);
  renumber_kinds(topology);
  return topology;
}

}  // namespace startd::probes
