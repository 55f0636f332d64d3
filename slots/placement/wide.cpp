#include "slots/placement/wide.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "slots/placement/draft.h"
#include "slots/placement/outlook.h"

namespace startd::placement {
namespace {

// Each try that fails rules out the jobs that found no room.
constexpr int kMostCrossingTries = 4;
constexpr Outlook::Cost kCostOfACrossing = 100;
// So many nodes are worth keeping clear of all jobs but those that fill a node or can leave it.
constexpr int kNodesKeptWhole = 2;

// What is wrong with a draft, the gravest first; less is better.
struct Faults {
  bool far = false;  // has CPUs outside the request's `near`
  bool mixed_kinds = false;
  bool extra_nodes = false;  // more than its size needs
  bool extra_l3_groups = false;
  int slowness = 0;
  int split_cores = 0;
  int nodes = 0;
  int sockets = 0;
  int cells = 0;
  int far_cpus = 0;
  Outlook::Cost cost = 0;
  int node_slack = 0;
  int cell_slack = 0;
  int displaced = 0;

  auto operator<=>(const Faults&) const = default;  // NOLINT(modernize-use-nullptr): misfires
};

int parts_needed(int count, int part_size) { return (count + part_size - 1) / part_size; }

int distinct_in(const Machine& machine, const Draft& draft, int Machine::Cell::*level) {
  int distinct = 0;
  for (auto piece = draft.begin(); piece != draft.end(); ++piece) {
    const auto alike = [&](const Piece& other) {
      return machine.cells[other.cell].*level == machine.cells[piece->cell].*level;
    };
    if (std::none_of(std::make_reverse_iterator(piece), draft.rend(), alike)) ++distinct;
  }
  return distinct;
}

void keep_kind(const Machine& machine, std::span<const int> cells, int kind, Domain& kept) {
  kept.clear();
  for (const int cell : cells) {
    if (machine.cells[cell].kind == kind) kept.push_back(cell);
  }
}

// Keeps the best draft of those that the domains shown to it allow.
class Contest {
 public:
  // `offer` has what each node may give. What that is beyond the survey, jobs have to cross for.
  Contest(const Machine& machine, const Survey& survey, const Survey& offer, const Outlook& outlook,
          const Request& request)
      : machine_(machine),
        survey_(survey),
        count_(request.count),
        drafter_(machine, offer),
        outlook_(outlook) {
    const CpuSet& near = request.near;
    for (int cell = 0; cell < std::ssize(machine_.cells) && !near.empty(); ++cell) {
      if (machine_.cells[cell].threads.intersects(near)) near_cells_.push_back(cell);
    }
    run();
  }

  const Draft& winner() const { return best_; }
  bool is_split() const { return best_faults_.extra_nodes || best_faults_.extra_l3_groups; }
  bool mends(const Contest& other) const {
    const auto splits = [](const Faults& faults) {
      return std::pair(faults.extra_nodes, faults.extra_l3_groups);
    };
    return best_faults_ < other.best_faults_ && splits(best_faults_) < splits(other.best_faults_);
  }
  bool does_less_harm_than(const Contest& other) const {
    return best_faults_ < other.best_faults_ && best_faults_.cost < other.best_faults_.cost && !is_split();
  }

 private:
  void run() {
    for (const Domain& domain : machine_.domains) {
      if (domain.size() > 1 && is_flawless()) return;
      enter_each_kind(domain);
    }
    if (!near_cells_.empty()) enter_each_kind(near_cells_);
  }

  // No draft from a domain of several cells could then do better.
  bool is_flawless() const { return best_.size() == 1 && best_faults_ < Faults{.nodes = 2}; }

  void enter_each_kind(const Domain& domain) {
    if (drafter_.capacity(domain, false) < count_) return;
    enter(domain);
    if (machine_.kinds.size() == 1) return;
    for (const int kind : machine_.kinds) {
      keep_kind(machine_, domain, kind, of_kind_);
      if (of_kind_.size() < domain.size() && drafter_.capacity(of_kind_, false) >= count_) enter(of_kind_);
    }
  }

  void enter(const Domain& cells) {
    if (cells.size() == 1) return consider(drafter_.draft(cells, count_, {.whole_cores = false}));
    const bool one_node = machine_.cells[cells.front()].node == machine_.cells[cells.back()].node;
    for (const bool whole_cores : {true, false}) {
      consider(drafter_.draft(cells, count_, {whole_cores, true}));

      if (!one_node) consider(drafter_.draft(cells, count_, {whole_cores, false}));
    }
  }

  void consider(const Draft& draft) {
    int total = 0;
    for (const Piece& piece : draft) total += piece.count;
    if (total < count_) return;
    const Faults faults = faults_of(draft);
    if (!best_.empty() && faults >= best_faults_) return;
    best_ = draft;
    best_faults_ = faults;
  }

  Faults faults_of(const Draft& draft) const {
    Faults faults{.mixed_kinds = distinct_in(machine_, draft, &Machine::Cell::kind) > 1,
                  .nodes = distinct_in(machine_, draft, &Machine::Cell::node),
                  .sockets = distinct_in(machine_, draft, &Machine::Cell::socket),
                  .cells = static_cast<int>(draft.size())};
    faults.extra_nodes = faults.nodes > parts_needed(count_, machine_.widest_node);
    faults.extra_l3_groups =
        distinct_in(machine_, draft, &Machine::Cell::l3) > parts_needed(count_, machine_.widest_l3);
    int last_node = kNone;
    int node_free = 0;
    int crossings = 0;
    for (const Piece& piece : draft) {
      const Machine::Cell& cell = machine_.cells[piece.cell];
      const Room& room = survey_.cells[piece.cell];
      faults.extra_nodes |= machine_.nodes[cell.node].id == kNone;
      faults.extra_l3_groups |= cell.l3 == kNone;
      faults.slowness += cell.kind * piece.count;
      faults.split_cores += std::max(piece.count - room.clear, piece.count % cell.core_width == 0 ? 0 : 1);
      if (!near_cells_.empty() && !std::binary_search(near_cells_.begin(), near_cells_.end(), piece.cell)) {
        faults.far_cpus += piece.count;
      }
      if (std::exchange(last_node, cell.node) != cell.node) {
        node_free = survey_.nodes[cell.node].free;
        faults.node_slack += node_free;
      }
      crossings += std::max(0, piece.count - node_free);
      node_free = std::max(0, node_free - piece.count);
      faults.cell_slack += room.open;
      faults.displaced += std::max(0, piece.count - room.idle);
    }
    faults.far = faults.far_cpus > 0;
    faults.cost = outlook_.cost(draft, false) + crossings * kCostOfACrossing;
    return faults;
  }

  const Machine& machine_;
  const Survey& survey_;
  int count_;
  Drafter drafter_;
  const Outlook& outlook_;
  Domain near_cells_;
  Domain of_kind_;
  Draft best_;
  Faults best_faults_;
};

// Clear cores before shared ones, large before small, and those with the fewest movers first.
void pick_cpus(const Occupancy& occupancy, const Piece& piece, std::vector<int>& picked) {
  const Machine& machine = occupancy.machine();
  const Run cores = machine.cells[piece.cell].cores;
  std::vector<std::tuple<bool, int, int, int>> order;
  order.reserve(cores.size());
  for (int core = cores.first; core < cores.end; ++core) {
    int open = 0;
    for (int cpu = machine.cores[core].first; cpu < machine.cores[core].end; ++cpu) {
      if (occupancy.is_open(cpu)) ++open;
    }
    if (open > 0) order.emplace_back(!occupancy.is_clear(core), -open, occupancy.core_load(core), core);
  }
  std::sort(order.begin(), order.end());
  int wanted = piece.count;
  for (const auto& entry : order) {
    const Run cpus = machine.cores[std::get<3>(entry)];
    for (const int load : {0, 1}) {
      for (int cpu = cpus.first; cpu < cpus.end; ++cpu) {
        if (!occupancy.is_open(cpu) || occupancy.load(cpu) != load) continue;
        picked.push_back(cpu);
        if (--wanted == 0) return;
      }
    }
  }
}

std::vector<int> cpus_of_draft(const Occupancy& occupancy, const Draft& draft) {
  std::vector<int> cpus;
  for (const Piece& piece : draft) pick_cpus(occupancy, piece, cpus);
  std::sort(cpus.begin(), cpus.end());
  return cpus;
}

// Whether the draft takes a part of one of the last whole nodes, on a machine that is three quarters full.
// The next job that needs a node to itself would then be split, whoever crosses for it.
bool breaks_into_reserve(const Occupancy& occupancy, const Survey& survey, const Draft& draft, int count) {
  const Machine& machine = occupancy.machine();
  if (std::ssize(machine.nodes) <= kNodesKeptWhole || 4 * (survey.free - count) > occupancy.allowed_count())
    return false;
  const std::vector<Room> rooms = occupancy.nodes_without_portable_jobs(survey);
  const auto is_whole = [&](int node) { return rooms[node].free == machine.nodes[node].cpus.size(); };
  int whole = 0;
  for (int node = 0; node < std::ssize(rooms); ++node) whole += static_cast<int>(is_whole(node));
  const int entered = machine.cells[draft.front().cell].node;
  return whole <= kNodesKeptWhole && is_whole(entered) && count < rooms[entered].free;
}

}  // namespace

WideChoice choose_wide(Occupancy& occupancy, const Survey& survey, const Request& request) {
  const Machine& machine = occupancy.machine();
  const Outlook outlook(occupancy, survey);
  const Contest plain(machine, survey, survey, outlook, request);
  const bool wants_crossings =
      std::ranges::any_of(occupancy.movers(), std::bind_front(&Occupancy::can_leave, &occupancy)) &&
      (plain.is_split() || breaks_into_reserve(occupancy, survey, plain.winner(), request.count));
  if (wants_crossings) {
    CrossingPlanner planner(occupancy, survey, request);
    for (int tries = 0; tries < kMostCrossingTries; ++tries) {
      const Survey offer{survey.cells, occupancy.nodes_without_portable_jobs(survey), survey.free};
      const Contest rival(machine, survey, offer, outlook, request);
      if (!(plain.is_split() ? rival.mends(plain) : rival.does_less_harm_than(plain))) break;
      std::vector<int> cpus = cpus_of_draft(occupancy, rival.winner());
      if (auto crossings = planner.make_room(cpus)) return {std::move(cpus), *std::move(crossings)};
    }
  }
  return {cpus_of_draft(occupancy, plain.winner())};
}

LargestFree widest_in_one_domain(const Machine& machine, const Survey& survey) {
  const Drafter drafter(machine, survey);
  Domain of_kind;
  const auto widest_of_one_kind = [&](const Domain& domain) {
    int widest = 0;
    for (const int kind : machine.kinds) {
      keep_kind(machine, domain, kind, of_kind);
      widest = std::max(widest, drafter.capacity(of_kind, false));
    }
    return widest;
  };
  // A job mixes kinds only if it is too wide for any one kind, wherever that is.
  const int unmixed = widest_of_one_kind(machine.domains.back());
  const auto widest_in = [&](const Domain& domain) {
    const int mixed = drafter.capacity(domain, false);
    return mixed > unmixed ? mixed : widest_of_one_kind(domain);
  };
  LargestFree largest;
  for (const Domain& group : machine.l3_groups) largest.l3 = std::max(largest.l3, widest_in(group));
  Domain in_node;
  for (const Machine::Node& node : machine.nodes) {
    if (node.id == kNone) continue;
    in_node.clear();
    for (int cell = node.cells.first; cell < node.cells.end; ++cell) in_node.push_back(cell);
    largest.numa = std::max(largest.numa, widest_in(in_node));
  }
  return largest;
}

}  // namespace startd::placement
