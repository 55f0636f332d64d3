// Ways to cut a wide job into pieces, one for each cell it uses, by counts alone. Private to this layer.
//
// Movers step aside within their node, so a cell offers all its open CPUs, but a node only as many as it has
// free.
#pragma once

#include <span>
#include <vector>

#include "slots/placement/occupancy.h"

namespace startd::placement {

// In the order of the cells.
using Draft = std::vector<Piece>;

struct Cut {
  bool whole_cores = true;  // use only clear cores, and split none between pieces
  bool by_node = true;      // aim for the fewest nodes, not the fewest cells
};

class Drafter {
 public:
  Drafter(const Machine& machine, const Survey& survey);

  // The widest job that these cells can take.
  int capacity(std::span<const int> cells, bool whole_cores) const;

  // Takes the roomiest parts whole, until the rest fits in one: that goes to the tightest. Falls short if the
  // cells lack the room. The result lasts until the next call.
  const Draft& draft(std::span<const int> cells, int count, Cut cut);

 private:
  int offer(int cell, int node_free, bool whole_cores) const;
  void cut_by_node(std::span<const int> cells, int count, bool whole_cores);
  void cut_by_cell(std::span<const int> cells, int count, bool whole_cores);

  const Machine& machine_;
  const Survey& survey_;
  Draft draft_;
  std::vector<int> node_free_;  // what the draft leaves
  std::vector<int> unused_cells_;
};

}  // namespace startd::placement
