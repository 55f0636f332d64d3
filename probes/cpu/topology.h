// The shape of a machine's processors, as plain sets of hardware threads.
//
// Only threads that the agent may use appear. Sets are uneven on real machines: an L3 group may span NUMA
// nodes, a core may be under no L3 or no node, and cores differ in their thread counts.
#pragma once

#include <cstdint>
#include <vector>

#include "probes/cpu/cpu_set.h"

namespace startd::probes {

struct Core {
  CpuSet threads;
  int kind = 0;  // 0 is the fastest kind of core
};

struct NumaNode {
  int id = 0;   // the kernel's number
  CpuSet cpus;  // may be empty; memory-only nodes can repeat the CPUs of another node
  std::int64_t memory_bytes = 0;
};

// A data or unified cache.
struct Cache {
  int level = 0;
  CpuSet cpus;
  std::int64_t bytes = 0;  // 0 if unknown
};

struct Topology {
  CpuSet cpus;
  std::vector<Core> cores;  // in hardware order, so neighbours share caches; each thread is in exactly one
  std::vector<CpuSet> sockets;
  std::vector<NumaNode> numa_nodes;
  std::vector<CpuSet> l3_groups;
  int kind_count = 1;
  std::vector<Cache> caches;  // of every level, for pictures
};

// The same machine less some threads. Cores, sockets, caches and kinds that have no thread left go too; the
// remaining kinds are numbered from 0 again. NUMA nodes stay, as their memory does.
Topology without_cpus(Topology topology, const CpuSet& removed);

}  // namespace startd::probes
