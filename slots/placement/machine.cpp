#include "slots/placement/machine.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace startd::placement {
namespace {

// For each thread, the index of the smallest set that has it; the first of equals. Memory-only nodes repeat
// the CPUs of one or several ordinary nodes, and lose here.
std::vector<int> smallest_set_by_thread(const std::vector<CpuSet>& sets, std::size_t threads) {
  std::vector<int> owner(threads, kNone);
  std::vector<int> sizes;
  for (const CpuSet& set : sets) {
    const int index = static_cast<int>(sizes.size());
    sizes.push_back(set.size());
    for (const int thread : set) {
      if (static_cast<std::size_t>(thread) >= threads) break;
      if (owner[thread] == kNone || sizes[index] < sizes[owner[thread]]) owner[thread] = index;
    }
  }
  return owner;
}

struct CoreAddress {
  // Each level is named by its first core, so that sorting keeps the hardware's order.
  int node_start = 0;
  int cell_start = 0;
  const probes::Core* core = nullptr;
  int node_id = kNone;
  int socket = kNone;
  int l3 = kNone;
};

std::vector<CoreAddress> address_cores(const probes::Topology& topology, std::size_t threads) {
  std::vector<CpuSet> node_sets;
  node_sets.reserve(topology.numa_nodes.size());
  for (const probes::NumaNode& node : topology.numa_nodes) node_sets.push_back(node.cpus);
  const std::vector<int> node_of = smallest_set_by_thread(node_sets, threads);
  const std::vector<int> socket_of = smallest_set_by_thread(topology.sockets, threads);
  const std::vector<int> l3_of = smallest_set_by_thread(topology.l3_groups, threads);

  std::map<std::pair<int, int>, int> node_starts;
  std::map<std::tuple<int, int, int, int>, int> cell_starts;
  std::vector<CoreAddress> addresses;
  for (const probes::Core& core : topology.cores) {
    if (core.threads.empty()) continue;
    const int thread = core.threads.first();
    const int node = node_of[thread];
    const int socket = socket_of[thread];
    const int position = static_cast<int>(addresses.size());
    addresses.push_back(
        {.node_start = node_starts.try_emplace({node, node == kNone ? socket : 0}, position).first->second,
         .cell_start =
             cell_starts.try_emplace({node, socket, l3_of[thread], core.kind}, position).first->second,
         .core = &core,
         .node_id = node == kNone ? kNone : topology.numa_nodes[node].id,
         .socket = socket,
         .l3 = l3_of[thread]});
  }
  std::stable_sort(addresses.begin(), addresses.end(), [](const CoreAddress& a, const CoreAddress& b) {
    return std::pair(a.node_start, a.cell_start) < std::pair(b.node_start, b.cell_start);
  });
  return addresses;
}

std::vector<Domain> group_cells(const std::vector<Machine::Cell>& cells, int Machine::Cell::*level) {
  std::vector<Domain> groups;
  for (int cell = 0; cell < std::ssize(cells); ++cell) {
    const int group = cells[cell].*level;
    if (group == kNone) continue;
    if (group >= std::ssize(groups)) groups.resize(group + 1);
    groups[group].push_back(cell);
  }
  std::erase(groups, Domain{});
  return groups;
}

}  // namespace

Machine::Machine(const probes::Topology& topology, Unit unit) {
  int last_thread = kNone;
  for (const probes::Core& core : topology.cores) last_thread = std::max(last_thread, core.threads.last());
  cpu_of_thread_.assign(last_thread + 1, kNone);

  const CoreAddress* previous = nullptr;
  for (const CoreAddress& address : address_cores(topology, cpu_of_thread_.size())) {
    const int next_cpu = static_cast<int>(cpus.size());
    if (previous == nullptr || address.node_start != previous->node_start) {
      nodes.push_back({.id = address.node_id, .cells = {static_cast<int>(cells.size())}, .cpus = {next_cpu}});
    }
    if (previous == nullptr || address.cell_start != previous->cell_start) {
      cells.push_back({.cores = {static_cast<int>(cores.size())},
                       .cpus = {next_cpu},
                       .node = static_cast<int>(nodes.size()) - 1,
                       .socket = address.socket,
                       .l3 = address.l3,
                       .kind = address.core->kind});
      kinds.push_back(address.core->kind);
    }
    add_core(address.core->threads, unit);
    previous = &address;
  }
  for (const Cell& cell : cells) threads |= cell.threads;
  one_thread_per_cpu = threads.size() == std::ssize(cpus);
  std::sort(kinds.begin(), kinds.end());
  kinds.erase(std::unique(kinds.begin(), kinds.end()), kinds.end());
  find_domains();
}

int Machine::size_of(const Domain& domain) const {
  int size = 0;
  for (const int cell : domain) size += cells[cell].cpus.size();
  return size;
}

// Appends a core to the last cell and node.
void Machine::add_core(const CpuSet& siblings, Unit unit) {
  Cell& cell = cells.back();
  const int first = static_cast<int>(cpus.size());
  for (const int thread : siblings) {
    if (unit == Unit::kThread || std::ssize(cpus) == first) {
      cpus.push_back({.core = static_cast<int>(cores.size()),
                      .cell = static_cast<int>(cells.size()) - 1,
                      .node = cell.node});
    }
    cpus.back().threads.insert(thread);
    cpu_of_thread_[thread] = static_cast<int>(cpus.size()) - 1;
  }
  cores.push_back({first, static_cast<int>(cpus.size())});
  cell.threads |= siblings;
  cell.core_width = std::max(cell.core_width, cores.back().size());
  cell.cores.end = static_cast<int>(cores.size());
  cell.cpus.end = nodes.back().cpus.end = cores.back().end;
  nodes.back().cells.end = static_cast<int>(cells.size());
}

void Machine::find_domains() {
  l3_groups = group_cells(cells, &Cell::l3);
  for (const Domain& group : l3_groups) widest_l3 = std::max(widest_l3, size_of(group));
  for (const Node& node : nodes) widest_node = std::max(widest_node, node.cpus.size());
  if (l3_groups.empty()) widest_l3 = widest_node;

  domains = l3_groups;
  for (const auto level : {&Cell::node, &Cell::socket}) {
    for (Domain& group : group_cells(cells, level)) domains.push_back(std::move(group));
  }
  Domain whole;
  for (int cell = 0; cell < std::ssize(cells); ++cell) {
    whole.push_back(cell);
    domains.push_back({cell});
  }
  domains.push_back(whole);
  std::sort(domains.begin(), domains.end(), [](const Domain& a, const Domain& b) {
    return a.size() != b.size() ? a.size() < b.size() : a < b;
  });
  domains.erase(std::unique(domains.begin(), domains.end()), domains.end());
}

}  // namespace startd::placement
