// The shape of a machine's processors, as plain sets of hardware threads.
//
// Only threads that the agent may use appear. Sets are uneven on real machines: an L3 group may span NUMA
// nodes, a core may be under no L3 or no node, and cores differ in their thread counts.
#pragma once

#include <cstdint>
#include <vector>

#include "probes/cpu_set.h"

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

struct Topology {
  CpuSet cpus;
  std::vector<Core> cores;  // in hardware order, so neighbours share caches; each thread is in exactly one
  std::vector<CpuSet> sockets;
  std::vector<NumaNode> numa_nodes;
  std::vector<CpuSet> l3_groups;
  int kind_count = 1;
};

}  // namespace startd::probes
