#include "slots/placement/single.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <tuple>

namespace startd::placement {
namespace {

// What a one-CPU job has to put up with on a CPU; less is better. A slow core of its own beats half a fast
// one, as it does for the kernel's scheduler.
struct Crowding {
  int on_cpu = 0;
  int on_core = 0;
  int kind = 0;

  auto operator<=>(const Crowding&) const = default;
};

Crowding crowding_at(const Occupancy& occupancy, int cpu) {
  const Machine::Cpu& where = occupancy.machine().cpus[cpu];
  return {occupancy.load(cpu), occupancy.core_load(where.core), occupancy.machine().cells[where.cell].kind};
}

Crowding crowding_of(const Occupancy& occupancy, const Occupancy::Mover& mover) {
  const Crowding with_itself = crowding_at(occupancy, mover.cpu);
  return {with_itself.on_cpu - 1, with_itself.on_core - 1, with_itself.kind};
}

// The best allowed CPU of a run, or kNone. Among equally crowded ones, a job that will stay put joins others
// that do, to keep cores clear, and a mover keeps off their cores. Both leave the roomier cells alone.
int best_cpu_in(const Occupancy& occupancy, const Survey& survey, Run cpus, bool movable) {
  int best = kNone;
  std::tuple<Crowding, bool, int> best_rank;
  for (int cpu = cpus.first; cpu < cpus.end; ++cpu) {
    if (!occupancy.allowed(cpu)) continue;
    const Machine::Cpu& where = occupancy.machine().cpus[cpu];
    const std::tuple rank(crowding_at(occupancy, cpu), occupancy.is_clear(where.core) != movable,
                          survey.cells[where.cell].open);
    if (best == kNone || rank < best_rank) std::tie(best, best_rank) = std::tie(cpu, rank);
  }
  return best;
}

void spread_in_node(Occupancy& occupancy, const Survey& survey, int node) {
  const Machine& machine = occupancy.machine();
  const std::vector<Occupancy::Mover>& movers = occupancy.movers();
  std::vector<std::size_t> local;
  for (std::size_t mover = 0; mover < movers.size(); ++mover) {
    if (machine.cpus[movers[mover].cpu].node == node) local.push_back(mover);
  }
  // The worst off goes first; among equals, one that is moving anyway.
  const auto need = [&](std::size_t mover) {
    return std::pair(crowding_of(occupancy, movers[mover]), movers[mover].cpu != movers[mover].origin);
  };
  while (true) {
    const std::size_t worst =
        *std::max_element(local.begin(), local.end(), [&](auto a, auto b) { return need(a) < need(b); });
    const int target = best_cpu_in(occupancy, survey, machine.nodes[node].cpus, true);
    if (crowding_at(occupancy, target) >= crowding_of(occupancy, movers[worst])) return;
    occupancy.move(worst, target);
  }
}

bool has_better_cpu(const Occupancy& occupancy, Run cpus, const Crowding& than) {
  for (int cpu = cpus.first; cpu < cpus.end; ++cpu) {
    if (occupancy.allowed(cpu) && crowding_at(occupancy, cpu) < than) return true;
  }
  return false;
}

}  // namespace

int choose_single(const Occupancy& occupancy, const Survey& survey, const Request& request) {
  const Machine& machine = occupancy.machine();
  // The node is the tightest with a free CPU; within it, crowding decides.
  int best_cell = kNone;
  std::tuple<bool, bool, int, int> best_rank;
  for (int index = 0; index < std::ssize(machine.cells); ++index) {
    if (survey.cells[index].free == 0) continue;
    const Machine::Cell& cell = machine.cells[index];
    const std::tuple rank(!cell.threads.intersects(request.near), machine.nodes[cell.node].id == kNone,
                          cell.kind, survey.nodes[cell.node].free);
    if (best_cell == kNone || rank < best_rank) std::tie(best_cell, best_rank) = std::tie(index, rank);
  }
  const Machine::Node& node = machine.nodes[machine.cells[best_cell].node];
  return best_cpu_in(occupancy, survey, node.cpus, request.movable);
}

int least_crowded(const Occupancy& occupancy) {
  int best = kNone;
  for (int cpu = 0; cpu < std::ssize(occupancy.machine().cpus); ++cpu) {
    if (!occupancy.allowed(cpu)) continue;
    if (best == kNone || crowding_at(occupancy, cpu) < crowding_at(occupancy, best)) best = cpu;
  }
  return best;
}

void step_aside(Occupancy& occupancy, std::span<const int> taken) {
  const Machine& machine = occupancy.machine();
  std::optional<Survey> survey;
  for (std::size_t mover = 0; mover < occupancy.movers().size(); ++mover) {
    const int cpu = occupancy.movers()[mover].cpu;
    if (occupancy.load(cpu) == 1 || !std::binary_search(taken.begin(), taken.end(), cpu)) continue;
    if (!survey) survey = occupancy.survey();
    occupancy.move(mover, best_cpu_in(occupancy, *survey, machine.nodes[machine.cpus[cpu].node].cpus, true));
  }
}

void spread(Occupancy& occupancy) {
  const Machine& machine = occupancy.machine();
  std::vector<std::optional<Crowding>> worst(machine.nodes.size());
  for (const Occupancy::Mover& mover : occupancy.movers()) {
    std::optional<Crowding>& in_node = worst[machine.cpus[mover.cpu].node];
    in_node = std::max(in_node.value_or(Crowding{}), crowding_of(occupancy, mover));
  }
  std::optional<Survey> survey;
  for (int node = 0; node < std::ssize(machine.nodes); ++node) {
    if (!worst[node] || !has_better_cpu(occupancy, machine.nodes[node].cpus, *worst[node])) continue;
    if (!survey) survey = occupancy.survey();
    spread_in_node(occupancy, *survey, node);
  }
}

}  // namespace startd::placement
