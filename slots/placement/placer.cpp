#include "slots/placement/placer.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "slots/placement/explain.h"
#include "slots/placement/single.h"
#include "slots/placement/wide.h"

namespace startd::placement {
namespace {

WideChoice choose_free(Occupancy& occupancy, const Survey& survey, const Request& request) {
  if (request.count == 1) return {{choose_single(occupancy, survey, request)}};
  return choose_wide(occupancy, survey, request);
}

// The least loaded CPUs. Where several are loaded alike, the usual rule chooses among them.
std::vector<int> choose_shared(const Occupancy& occupancy, Request request) {
  std::vector<int> cpus;
  for (int cpu = 0; cpu < std::ssize(occupancy.machine().cpus); ++cpu) {
    if (occupancy.allowed(cpu)) cpus.push_back(cpu);
  }
  if (request.count >= std::ssize(cpus)) return cpus;
  const auto last_needed = cpus.begin() + request.count - 1;
  std::nth_element(cpus.begin(), last_needed, cpus.end(),
                   [&](int a, int b) { return occupancy.load(a) < occupancy.load(b); });
  const int level = occupancy.load(*last_needed);
  std::erase_if(cpus, [&](int cpu) { return occupancy.load(cpu) >= level; });

  request.count -= static_cast<int>(cpus.size());
  if (request.near.empty()) {
    for (const int cpu : cpus) request.near |= occupancy.machine().cpus[cpu].threads;
  }
  Occupancy view = occupancy.at_level(level);
  for (const int cpu : choose_free(view, view.survey(), request).cpus) cpus.push_back(cpu);
  std::sort(cpus.begin(), cpus.end());
  return cpus;
}

CpuSet threads_of(const Machine& machine, std::span<const int> cpus, const CpuSet& allowed) {
  CpuSet threads;
  for (const int cpu : cpus) threads |= machine.cpus[cpu].threads;
  return std::move(threads) & allowed;
}

std::vector<Move> moves_in(const Occupancy& occupancy, const CpuSet& allowed) {
  std::vector<Move> moves;
  for (const Occupancy::Mover& mover : occupancy.movers()) {
    if (mover.cpu == mover.origin) continue;
    const Machine::Cpu& cpu = occupancy.machine().cpus[mover.cpu];
    moves.push_back(
        {mover.holding, cpu.threads & allowed, cpu.node != occupancy.machine().cpus[mover.origin].node});
  }
  return moves;
}

// Cells with the same key go into the same slot.
std::pair<int, int> layout_key(const Machine::Cell& cell, Layout layout) {
  switch (layout) {
    case Layout::kSocket: return {cell.socket, 0};
    case Layout::kNuma: return {cell.node, 0};
    case Layout::kL3: return {cell.l3, cell.l3 == kNone ? cell.node : 0};
    case Layout::kKind: return {cell.kind, 0};
    case Layout::kMachine: break;
  }
  return {};
}

}  // namespace

Placer::Placer(const probes::Topology& topology, Unit unit)
    : machine_(std::make_shared<const Machine>(topology, unit)) {}

int Placer::count(const CpuSet& cpus) const {
  if (machine_->one_thread_per_cpu) return (cpus & machine_->threads).size();
  CpuSet touched;
  for (const int thread : cpus) {
    if (const int cpu = machine_->cpu_of(thread); cpu != kNone) touched.insert(cpu);
  }
  return touched.size();
}

Result<Placement> Placer::place(std::span<const Holding> holdings, const Request& request) const {
  if (request.count < 1) return fail("needs at least 1 CPU, not {}", request.count);
  Occupancy occupancy(*machine_, holdings, request.allowed);
  const Survey survey = occupancy.survey();
  const bool fits = request.count <= survey.free;
  if (!fits && (!request.may_share || occupancy.allowed_count() == 0)) {
    return fail("needs {} CPU{}, {} {} free", request.count, request.count == 1 ? "" : "s", survey.free,
                survey.free == 1 ? "is" : "are");
  }
  const auto [cpus, crossings] =
      fits ? choose_free(occupancy, survey, request) : WideChoice{choose_shared(occupancy, request)};
  occupancy.hold(cpus);
  cross(occupancy, crossings);
  if (fits) step_aside(occupancy, cpus);
  spread(occupancy);

  Placement placement{.cpus = threads_of(*machine_, cpus, request.allowed),
                      .moves = moves_in(occupancy, request.allowed)};
  placement.why = explain(occupancy, cpus, request, placement.moves);
  return placement;
}

std::vector<Move> Placer::rebalance(std::span<const Holding> holdings, const CpuSet& allowed) const {
  Occupancy occupancy(*machine_, holdings, allowed);
  spread(occupancy);
  return moves_in(occupancy, allowed);
}

LargestFree Placer::largest_free(std::span<const Holding> holdings, const CpuSet& allowed) const {
  return widest_in_one_domain(*machine_, Occupancy(*machine_, holdings, allowed).survey());
}

std::vector<CpuSet> Placer::divide(std::span<const int> sizes, const CpuSet& allowed) const {
  // The widest choose first: the narrow fit anywhere.
  std::vector<std::size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return sizes[a] > sizes[b]; });

  Occupancy occupancy(*machine_, {}, allowed);
  std::vector<CpuSet> shares(sizes.size());
  for (const std::size_t slot : order) {
    if (sizes[slot] < 1 || occupancy.allowed_count() == 0) break;
    const std::vector<int> cpus = sizes[slot] == 1 ? std::vector{least_crowded(occupancy)}
                                                   : choose_shared(occupancy, {.count = sizes[slot]});
    occupancy.hold(cpus);
    shares[slot] = threads_of(*machine_, cpus, allowed);
  }
  return shares;
}

std::vector<CpuSet> Placer::partition(Layout layout, const CpuSet& allowed) const {
  std::map<std::pair<int, int>, std::size_t> index_of;
  if (layout == Layout::kKind) {
    for (const int kind : machine_->kinds) index_of.try_emplace({kind, 0}, index_of.size());
  }
  std::vector<CpuSet> parts(machine_->cells.size());
  for (const Machine::Cell& cell : machine_->cells) {
    parts[index_of.try_emplace(layout_key(cell, layout), index_of.size()).first->second] |=
        cell.threads & allowed;
  }
  std::erase(parts, CpuSet{});
  return parts;
}

}  // namespace startd::placement
