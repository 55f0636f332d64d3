// Machines and shorthands for the placement tests.
#pragma once

#include <string>
#include <vector>

#include "probes/probe.h"
#include "slots/placement/placer.h"
#include "tests/unit/support.h"

namespace startd::placement {

inline CpuSet cpus(std::string_view list) { return test::must(CpuSet::parse(list)); }
inline Holding pinned(std::string_view list) { return {cpus(list), false}; }
inline Holding movable(std::string_view list) { return {cpus(list), true}; }

// From an hwloc synthetic description. Siblings are adjacent.
inline probes::Topology synthetic(const std::string& description) {
  return test::must(probes::load_topology(description));
}

// Nodes 0-15 and 16-31, each of two L3 groups of four cores.
inline probes::Topology two_sockets() { return synthetic("pack:2 numa:1 l3:2 core:4 pu:2"); }

// Four slow cores 0-3 without SMT, two fast cores 4-7, and two slowest cores 8-9 under no L3.
inline probes::Topology hybrid() {
  return {.cpus = cpus("0-9"),
          .cores = {{{0}, 1}, {{1}, 1}, {{2}, 1}, {{3}, 1}, {{4, 5}, 0}, {{6, 7}, 0}, {{8}, 2}, {{9}, 2}},
          .sockets = {cpus("0-9")},
          .numa_nodes = {{0, cpus("0-9")}},
          .l3_groups = {cpus("0-7")},
          .kind_count = 3};
}

// Sparse numbers, uneven cores, a node without CPUs, memory-only nodes that repeat CPUs, and a socket under
// neither a node nor an L3.
inline probes::Topology ragged() {
  return {.cpus = cpus("2-4,70-72,130-132,200"),
          .cores = {{{2, 3, 4}}, {{70}}, {{71, 72}}, {{130, 200}}, {{131, 132}}},
          .sockets = {cpus("2-4,70-72"), cpus("130-132,200")},
          .numa_nodes =
              {{0, cpus("2-4,70-72")}, {1, {}}, {3, cpus("2-4")}, {5, cpus("70-72")}, {8, cpus("70-72")}},
          .l3_groups = {cpus("2-4,70-72")}};
}

// Sets as one text, which Catch2 can print: "0-3 4-7".
inline std::string listed(const std::vector<CpuSet>& sets) {
  std::string text;
  for (const CpuSet& set : sets) text += (text.empty() ? "" : " ") + (set.empty() ? "-" : set.to_string());
  return text;
}

// As "holding>CPUs": "0>4 2>6".
inline std::string listed(const std::vector<Move>& moves) {
  std::string text;
  for (const Move& move : moves) {
    text += fmt::format("{}{}>{}", text.empty() ? "" : " ", move.holding, move.cpus.to_string());
  }
  return text;
}

}  // namespace startd::placement
