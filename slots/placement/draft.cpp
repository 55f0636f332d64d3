#include "slots/placement/draft.h"

#include <algorithm>
#include <tuple>

namespace startd::placement {
namespace {

// The leading cells that are in one node.
std::span<const int> first_node_of(const Machine& machine, std::span<const int> cells) {
  const int end = machine.nodes[machine.cells[cells[0]].node].cells.end;
  std::size_t length = 1;
  while (length < cells.size() && cells[length] < end) ++length;
  return cells.first(length);
}

// Orders parts that offer some CPUs: the tightest that holds all that is wanted, else the roomiest.
std::pair<bool, int> cut_order(int offered, int room, int wanted) {
  return offered >= wanted ? std::pair(false, room) : std::pair(true, -offered);
}

}  // namespace

Drafter::Drafter(const Machine& machine, const Survey& survey)
    : machine_(machine), survey_(survey), node_free_(machine.nodes.size()) {}

int Drafter::offer(int cell, int node_free, bool whole_cores) const {
  const Room& room = survey_.cells[cell];
  if (!whole_cores) return std::min(room.open, node_free);
  if (room.clear <= node_free) return room.clear;
  return node_free - node_free % machine_.cells[cell].core_width;
}

int Drafter::capacity(std::span<const int> cells, bool whole_cores) const {
  int total = 0;
  int node = kNone;
  int node_free = 0;
  for (const int cell : cells) {
    if (std::exchange(node, machine_.cells[cell].node) != machine_.cells[cell].node) {
      node_free = survey_.nodes[node].free;
    }
    const int offered = offer(cell, node_free, whole_cores);
    node_free -= offered;
    total += offered;
  }
  return total;
}

const Draft& Drafter::draft(std::span<const int> cells, int count, Cut cut) {
  draft_.clear();
  for (const int cell : cells) {
    const int node = machine_.cells[cell].node;
    node_free_[node] = survey_.nodes[node].free;
  }
  if (cut.by_node) {
    cut_by_node(cells, count, cut.whole_cores);
  } else {
    cut_by_cell(cells, count, cut.whole_cores);
  }
  std::sort(draft_.begin(), draft_.end(), [](const Piece& a, const Piece& b) { return a.cell < b.cell; });
  return draft_;
}

void Drafter::cut_by_node(std::span<const int> cells, int count, bool whole_cores) {
  if (first_node_of(machine_, cells).size() == cells.size()) return cut_by_cell(cells, count, whole_cores);
  struct Part {
    std::span<const int> cells;
    int offered = 0;
  };
  std::vector<Part> parts;
  while (!cells.empty()) {
    const std::span<const int> in_node = first_node_of(machine_, cells);
    if (const int offered = capacity(in_node, whole_cores); offered > 0) parts.push_back({in_node, offered});
    cells = cells.subspan(in_node.size());
  }
  while (count > 0 && !parts.empty()) {
    const auto next = std::min_element(parts.begin(), parts.end(), [&](const Part& a, const Part& b) {
      return cut_order(a.offered, a.offered, count) < cut_order(b.offered, b.offered, count);
    });
    const int taken = std::min(count, next->offered);
    cut_by_cell(next->cells, taken, whole_cores);
    count -= taken;
    parts.erase(next);
  }
}

void Drafter::cut_by_cell(std::span<const int> cells, int count, bool whole_cores) {
  const auto offered = [&](int cell) {
    return offer(cell, node_free_[machine_.cells[cell].node], whole_cores);
  };
  const auto order = [&](int cell) {
    return std::tuple(offered(cell) == 0, machine_.cells[cell].kind,
                      cut_order(offered(cell), survey_.cells[cell].open, count),
                      node_free_[machine_.cells[cell].node], -survey_.cells[cell].idle);
  };
  unused_cells_.assign(cells.begin(), cells.end());
  while (count > 0 && !unused_cells_.empty()) {
    const auto next = std::min_element(unused_cells_.begin(), unused_cells_.end(),
                                       [&](int a, int b) { return order(a) < order(b); });
    const int taken = std::min(count, offered(*next));
    if (taken == 0) return;
    draft_.push_back({*next, taken});
    node_free_[machine_.cells[*next].node] -= taken;
    count -= taken;
    unused_cells_.erase(next);
  }
}

}  // namespace startd::placement
