#include "slots/placement/explain.h"

#include <algorithm>

namespace startd::placement {
namespace {

std::string counted(int count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string describe_cores(const Occupancy& occupancy, std::span<const int> cpus) {
  const Machine& machine = occupancy.machine();
  int whole = 0;
  int loose = 0;
  bool shared = false;
  for (auto next = cpus.begin(); next != cpus.end();) {
    const int core = machine.cpus[*next].core;
    const auto end = std::lower_bound(next, cpus.end(), machine.cores[core].end);
    const int own = static_cast<int>(end - next);
    if (own == machine.cores[core].size()) {
      ++whole;
    } else {
      loose += own;
      shared |= occupancy.core_load(core) > own;
    }
    next = end;
  }
  if (loose == 0) return counted(whole, "whole core");
  const std::string threads = counted(loose, "thread") + (shared ? " beside other work" : " of an idle core");
  return whole == 0 ? threads : counted(whole, "whole core") + " and " + threads;
}

// The sets here hold the numbers of domains, not of CPUs.
struct Footprint {
  CpuSet nodes;
  CpuSet l3_groups;
  CpuSet kinds;
  bool outside_nodes = false;
  bool near = true;
};

Footprint footprint_of(const Machine& machine, std::span<const int> cpus, const CpuSet& near) {
  Footprint footprint;
  int last_cell = kNone;
  for (const int cpu : cpus) {
    if (std::exchange(last_cell, machine.cpus[cpu].cell) == machine.cpus[cpu].cell) continue;
    const Machine::Cell& cell = machine.cells[last_cell];
    const int node = machine.nodes[cell.node].id;
    if (node >= 0) footprint.nodes.insert(node);
    if (cell.l3 != kNone) footprint.l3_groups.insert(cell.l3);
    footprint.kinds.insert(cell.kind);
    footprint.outside_nodes |= node < 0;
    footprint.near &= cell.threads.intersects(near);
  }
  return footprint;
}

std::string describe_domains(const Footprint& footprint) {
  std::string text;
  if (!footprint.l3_groups.empty()) text = " in " + counted(footprint.l3_groups.size(), "L3 group");
  if (!footprint.nodes.empty()) {
    text += fmt::format(" on NUMA node{} {}", footprint.nodes.size() == 1 ? "" : "s",
                        footprint.nodes.to_string());
  }
  if (footprint.outside_nodes) text += footprint.nodes.empty() ? " on no NUMA node" : " and on none";
  return text;
}

std::string_view describe_kinds(const Machine& machine, const CpuSet& kinds) {
  if (machine.kinds.size() == 1) return "";
  if (kinds.size() > 1) return ", of mixed kinds";
  return kinds.first() == machine.kinds.front() ? ", of the fastest kind" : ", of a slower kind";
}

std::string_view describe_fit(const Occupancy& occupancy, std::span<const int> cpus,
                              const Footprint& footprint) {
  if (std::any_of(cpus.begin(), cpus.end(), [&](int cpu) { return occupancy.load(cpu) > 1; })) {
    return "the least used CPUs, shared because too few are free";
  }
  if (footprint.nodes.size() > 1) return "no one node has room";
  return footprint.l3_groups.size() > 1 ? "no one L3 group has room" : "the best fit";
}

}  // namespace

std::string explain(const Occupancy& occupancy, std::span<const int> cpus, const Request& request,
                    std::span<const Move> moves) {
  const Footprint footprint = footprint_of(occupancy.machine(), cpus, request.near);
  std::string why = describe_cores(occupancy, cpus) + describe_domains(footprint);
  why += describe_kinds(occupancy.machine(), footprint.kinds);
  if (!request.near.empty()) why += footprint.near ? ", near its devices" : ", not all near its devices";
  why += ": ";
  why += describe_fit(occupancy, cpus, footprint);
  if (!moves.empty()) why += "; moves " + counted(static_cast<int>(moves.size()), "one-CPU job");
  if (const auto crossing = std::ranges::count_if(moves, &Move::crosses); crossing > 0)
    why += fmt::format(", {} to another node", crossing);
  return why;
}

}  // namespace startd::placement
