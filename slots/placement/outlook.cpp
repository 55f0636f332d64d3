#include "slots/placement/outlook.h"

#include <algorithm>
#include <cmath>

namespace startd::placement {
namespace {

// Tuned with the churn benchmark. None is critical: the optimum is broad.
constexpr float kJobsEnding = 6;                                      // how far to look ahead
constexpr std::array<float, 4> kHolePrices{200, 1500, 10000, 25000};  // when there is none of that width
constexpr float kDiscountPerHole = 0.5F;
constexpr float kCellHoleShare = 0.7F;      // a cell's hole, as against a node's
constexpr float kNarrowedHoleShare = 0.3F;  // a whole domain that is narrower than the width

}  // namespace

bool is_roomy(const Occupancy& occupancy, const Survey& survey) {
  return 2 * survey.free > occupancy.allowed_count();
}

Outlook::Returns::Returns(int one_cpu_jobs, float chance) {
  double exactly = std::pow(1.0 - chance, one_cpu_jobs);  // the binomial distribution, term by term
  const double odds = chance / (1.0 - chance);
  for (int back = 0; back < std::min(kWidest, one_cpu_jobs); ++back) {
    at_least_[back + 1] = at_least_[back] - static_cast<float>(exactly);
    exactly *= odds * (one_cpu_jobs - back) / (back + 1);
  }
}

void Outlook::Returns::add_job(int cpus, float chance) {
  int back = kWidest;
  for (; back > cpus; --back) at_least_[back] += chance * (at_least_[back - cpus] - at_least_[back]);
  for (; back > 0; --back) at_least_[back] += chance * (1 - at_least_[back]);
}

Outlook::ByWidth Outlook::Returns::expected_holes(int room, const Widths& widths) const {
  ByWidth holes{};
  for (int i = 0; i < kWidths; ++i) {
    const int today = room / widths[i];
    holes[i] = static_cast<float>(today);
    for (int lacking = (today + 1) * widths[i] - room; lacking <= kWidest; lacking += widths[i]) {
      holes[i] += at_least_[lacking];
    }
  }
  return holes;
}

Outlook::Outlook(const Occupancy& occupancy, const Survey& survey)
    : machine_(occupancy.machine()), survey_(survey), nodes_(occupancy.nodes_without_portable_jobs(survey)) {
  const bool knows_jobs = !occupancy.movers().empty() || !occupancy.fixed_pieces().empty();
  if (!knows_jobs || is_roomy(occupancy, survey)) return;
  for (int i = 0; i < kWidths; ++i) {
    node_widths_[i] = std::min(2 << i, machine_.widest_node);
    cell_widths_[i] = std::min(2 << i, machine_.widest_l3);
  }
  expect_returns(occupancy);
  count_holes();
  set_prices();
}

void Outlook::expect_returns(const Occupancy& occupancy) {
  const auto jobs = static_cast<float>(occupancy.movers().size() + occupancy.fixed_pieces().size());
  const float chance = kJobsEnding / (jobs + 1.5F * kJobsEnding);  // well below 1 even with few jobs
  std::vector<int> movers(machine_.nodes.size());
  for (const Occupancy::Mover& mover : occupancy.movers()) {
    if (!occupancy.can_leave(mover)) ++movers[machine_.cpus[mover.cpu].node];
  }
  node_returns_.reserve(movers.size());
  for (const int count : movers) node_returns_.emplace_back(count, chance);
  cell_returns_.resize(machine_.cells.size());
  for (const Piece& piece : occupancy.fixed_pieces()) {
    cell_returns_[piece.cell].add_job(piece.count, chance);
    node_returns_[machine_.cells[piece.cell].node].add_job(piece.count, chance);
  }
}

void Outlook::count_holes() {
  node_holes_.resize(machine_.nodes.size());
  for (std::size_t node = 0; node < node_holes_.size(); ++node) {
    node_holes_[node].in_node = node_returns_[node].expected_holes(nodes_[node].free, node_widths_);
  }
  cell_holes_.resize(machine_.cells.size());
  for (std::size_t cell = 0; cell < cell_holes_.size(); ++cell) {
    cell_holes_[cell] = cell_returns_[cell].expected_holes(survey_.cells[cell].open, cell_widths_);
    ByWidth& in_cells = node_holes_[machine_.cells[cell].node].in_cells;
    for (int i = 0; i < kWidths; ++i) in_cells[i] += cell_holes_[cell][i];
  }
}

void Outlook::set_prices() {
  for (int i = 0; i < kWidths; ++i) {
    float in_nodes = 0;
    float in_cells = 0;
    for (const Holes& holes : node_holes_) {
      in_nodes += holes.in_node[i];
      in_cells += std::min(holes.in_node[i], holes.in_cells[i]);
    }
    const auto price = [&](int width, float holes) {
      return kHolePrices[i] * std::pow(kDiscountPerHole, holes) * (width < 2 << i ? kNarrowedHoleShare : 1);
    };
    node_price_[i] = price(node_widths_[i], in_nodes);
    cell_price_[i] = price(cell_widths_[i], in_cells) * kCellHoleShare;
  }
}

float Outlook::worth(const Holes& holes) const {
  float sum = 0;
  for (int i = 0; i < kWidths; ++i) {
    sum += node_price_[i] * holes.in_node[i] + cell_price_[i] * std::min(holes.in_node[i], holes.in_cells[i]);
  }
  return sum;
}

Outlook::Cost Outlook::cost(std::span<const Piece> pieces, bool movable) const {
  if (node_holes_.empty()) return 0;
  float lost = 0;
  for (auto piece = pieces.begin(); piece != pieces.end();) {
    const int node = machine_.cells[piece->cell].node;
    Holes left = node_holes_[node];
    int free = nodes_[node].free;
    for (; piece != pieces.end() && machine_.cells[piece->cell].node == node; ++piece) {
      free -= piece->count;
      if (movable) continue;
      const int open = survey_.cells[piece->cell].open - piece->count;
      const ByWidth in_cell = cell_returns_[piece->cell].expected_holes(open, cell_widths_);
      for (int i = 0; i < kWidths; ++i) left.in_cells[i] += in_cell[i] - cell_holes_[piece->cell][i];
    }
    left.in_node = node_returns_[node].expected_holes(free, node_widths_);
    lost += worth(node_holes_[node]) - worth(left);
  }
  return static_cast<Cost>(std::lround(lost));
}

}  // namespace startd::placement
