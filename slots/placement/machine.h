// A topology, renumbered so that placement can work on counts and index ranges. Private to this layer.
//
// A "CPU" here is one unit of placement, known by its index. A cell is the cores that agree in NUMA node,
// socket, L3 group and kind, so every domain is a list of cells however the domains nest. Nodes are runs of
// cells, cells are runs of cores, and cores are runs of CPUs.
#pragma once

#include <vector>

#include "probes/cpu/cpu_set.h"
#include "probes/cpu/topology.h"
#include "slots/placement/placer.h"

namespace startd::placement {

inline constexpr int kNone = -1;

// The indices from `first` up to, but without, `end`.
struct Run {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }
};

// Indices of cells, ascending, and therefore grouped by node.
using Domain = std::vector<int>;

class Machine {
 public:
  struct Cpu {
    CpuSet threads;
    int core = 0;
    int cell = 0;
    int node = 0;
  };
  struct Cell {
    CpuSet threads;
    Run cores;
    Run cpus;
    int node = 0;
    int socket = kNone;
    int l3 = kNone;
    int kind = 0;
    int core_width = 1;  // the CPUs of its widest core
  };
  // Cores under no NUMA node form one stand-in node for each socket.
  struct Node {
    int id = kNone;  // the kernel's number; kNone for a stand-in
    Run cells;
    Run cpus;
  };

  Machine(const probes::Topology& topology, Unit unit);

  // kNone for a thread that the topology lacks.
  int cpu_of(int thread) const {
    return static_cast<std::size_t>(thread) < cpu_of_thread_.size() ? cpu_of_thread_[thread] : kNone;
  }
  int size_of(const Domain& domain) const;

  CpuSet threads;
  bool one_thread_per_cpu = true;
  std::vector<Cpu> cpus;
  std::vector<Run> cores;
  std::vector<Cell> cells;
  std::vector<Node> nodes;
  std::vector<Domain> l3_groups;
  std::vector<Domain> domains;  // each cell, L3 group, node and socket, and last the machine; by cell count
  std::vector<int> kinds;       // those present, fastest first
  int widest_node = 1;
  int widest_l3 = 1;

 private:
  void add_core(const CpuSet& siblings, Unit unit);
  void find_domains();

  std::vector<int> cpu_of_thread_;
};

}  // namespace startd::placement
