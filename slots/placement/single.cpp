#include "slots/placement/single.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <tuple>

#include "slots/placement/outlook.h"

namespace startd::placement {
namespace {

// Small, so that a node with an idle core is preferred only where that spoils no scarce hole.
constexpr Outlook::Cost kCostOfHalfACore = 20;
constexpr Outlook::Cost kCostOfAFixedCpu = 10;

// What a one-CPU job has to put up with on a CPU; less is better. A slow core of its own beats half a fast
// one, as it does for the kernel's scheduler.
struct Crowding {
  int on_cpu = 0;
  int on_core = 0;
  int kind = 0;

  auto operator<=>(const Crowding&) const = default;  // NOLINT(modernize-use-nullptr): misfires
};

Crowding crowding_at(const Occupancy& occupancy, int cpu) {
  const Machine::Cpu& where = occupancy.machine().cpus[cpu];
  return {occupancy.load(cpu), occupancy.core_load(where.core), occupancy.machine().cells[where.cell].kind};
}

Crowding crowding_of(const Occupancy& occupancy, const Occupancy::Mover& mover) {
  const Crowding with_itself = crowding_at(occupancy, mover.cpu);
  return {with_itself.on_cpu - 1, with_itself.on_core - 1, with_itself.kind};
}

struct Seat {
  Crowding crowding;
  // A job that will stay put joins others that do, to keep cores clear; a mover keeps off their cores.
  bool in_the_way = false;
  int cell_room = 0;  // the roomier cells are for wide jobs
  int cpu = kNone;

  auto operator<=>(const Seat&) const = default;  // NOLINT(modernize-use-nullptr): misfires
};

std::optional<Seat> best_seat_in(const Occupancy& occupancy, const Survey& survey, int cell, bool movable) {
  const Machine& machine = occupancy.machine();
  const Machine::Cell& where = machine.cells[cell];
  std::optional<Seat> best;
  for (int core = where.cores.first; core < where.cores.end; ++core) {
    const int on_core = occupancy.core_load(core);
    if (best && best->crowding.on_cpu == 0 && on_core > best->crowding.on_core) continue;
    for (int cpu = machine.cores[core].first; cpu < machine.cores[core].end; ++cpu) {
      if (!occupancy.allowed(cpu)) continue;
      const Seat seat{{occupancy.load(cpu), on_core, where.kind},
                      occupancy.is_clear(core) != movable,
                      survey.cells[cell].open,
                      cpu};
      if (!best || seat < *best) best = seat;
      if (on_core == 0) return best;
    }
  }
  return best;
}

// Looks in the node's cells that are wanted, which must have an allowed CPU.
template <typename Wanted>
Seat best_seat(const Occupancy& occupancy, const Survey& survey, int node, bool movable, Wanted wanted) {
  const Run cells = occupancy.machine().nodes[node].cells;
  std::optional<Seat> best;
  for (int cell = cells.first; cell < cells.end; ++cell) {
    const bool has_free_cpu = best && best->crowding.on_cpu == 0;
    if (!wanted(cell) || (has_free_cpu && survey.cells[cell].open == 0)) continue;
    const std::optional<Seat> seat = best_seat_in(occupancy, survey, cell, movable);
    if (seat && (!best || *seat < *best)) best = seat;
  }
  return *best;
}

Seat best_seat_for_mover(const Occupancy& occupancy, const Survey& survey, int node) {
  return best_seat(occupancy, survey, node, true, [](int) { return true; });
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
    const Seat seat = best_seat_for_mover(occupancy, survey, node);
    if (seat.crowding >= crowding_of(occupancy, movers[worst])) return;
    occupancy.move(worst, seat.cpu);
  }
}

bool has_better_cpu(const Occupancy& occupancy, Run cpus, const Crowding& than) {
  for (int cpu = cpus.first; cpu < cpus.end; ++cpu) {
    if (occupancy.load(cpu) > than.on_cpu || !occupancy.allowed(cpu)) continue;
    if (crowding_at(occupancy, cpu) < than) return true;
  }
  return false;
}

}  // namespace

int choose_single(const Occupancy& occupancy, const Survey& survey, const Request& request) {
  const Machine& machine = occupancy.machine();
  const bool roomy = is_roomy(occupancy, survey);
  std::optional<Outlook> outlook;
  if (!roomy && !request.portable) outlook.emplace(occupancy, survey);
  const auto harm_in = [&](int cell) {
    const Piece piece{cell, 1};
    if (outlook) return outlook->cost({&piece, 1}, request.movable);
    // A job that can leave again keeps out of the gaps between wide jobs, which the next of those should
    // fill.
    return roomy ? 0 : -kCostOfAFixedCpu * survey.nodes[machine.cells[cell].node].open;
  };
  const auto is_far = [&](int cell) { return !machine.cells[cell].threads.intersects(request.near); };
  // First the node, judged by each of its cells that has room.
  const auto rank_of = [&](int cell) {
    const int node = machine.cells[cell].node;
    const Room& room = survey.nodes[node];
    return std::tuple(is_far(cell), roomy && room.idle == 0, machine.nodes[node].id == kNone,
                      machine.cells[cell].kind, harm_in(cell) + (room.idle == 0 ? kCostOfHalfACore : 0),
                      room.free, cell);
  };
  std::optional<decltype(rank_of(0))> best;
  for (int cell = 0; cell < std::ssize(machine.cells); ++cell) {
    if (survey.cells[cell].free == 0) continue;
    const auto rank = rank_of(cell);
    if (!best || rank < *best) best = rank;
  }
  const int chosen = std::get<6>(*best);
  return best_seat(occupancy, survey, machine.cells[chosen].node, request.movable,
                   [&](int cell) { return is_far(cell) == is_far(chosen); })
      .cpu;
}

int least_crowded(const Occupancy& occupancy) {
  int best = kNone;
  for (int cpu = 0; cpu < std::ssize(occupancy.machine().cpus); ++cpu) {
    if (!occupancy.allowed(cpu)) continue;
    if (best == kNone || crowding_at(occupancy, cpu) < crowding_at(occupancy, best)) best = cpu;
  }
  return best;
}

void cross(Occupancy& occupancy, std::span<const Crossing> crossings) {
  if (crossings.empty()) return;
  const Survey survey = occupancy.survey();
  for (const Crossing& crossing : crossings)
    occupancy.move(crossing.mover, best_seat_for_mover(occupancy, survey, crossing.node).cpu);
}

void step_aside(Occupancy& occupancy, std::span<const int> taken) {
  const Machine& machine = occupancy.machine();
  std::optional<Survey> survey;
  for (std::size_t mover = 0; mover < occupancy.movers().size(); ++mover) {
    const int cpu = occupancy.movers()[mover].cpu;
    if (occupancy.load(cpu) == 1 || !std::binary_search(taken.begin(), taken.end(), cpu)) continue;
    if (!survey) survey = occupancy.survey();
    occupancy.move(mover, best_seat_for_mover(occupancy, *survey, machine.cpus[cpu].node).cpu);
  }
}

void spread(Occupancy& occupancy) {
  const Machine& machine = occupancy.machine();
  std::vector<Crowding> worst(machine.nodes.size());
  for (const Occupancy::Mover& mover : occupancy.movers()) {
    Crowding& in_node = worst[machine.cpus[mover.cpu].node];
    in_node = std::max(in_node, crowding_of(occupancy, mover));
  }
  std::optional<Survey> survey;
  for (int node = 0; node < std::ssize(machine.nodes); ++node) {
    if (worst[node] == Crowding{} || !has_better_cpu(occupancy, machine.nodes[node].cpus, worst[node]))
      continue;
    if (!survey) survey = occupancy.survey();
    spread_in_node(occupancy, *survey, node);
  }
}

}  // namespace startd::placement
