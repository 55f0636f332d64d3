// Which one-CPU jobs leave their NUMA node for a wide job, and where they go. Private to this layer.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "slots/placement/occupancy.h"

namespace startd::placement {

struct Crossing {
  std::size_t mover = 0;
  int node = 0;
};

class CrossingPlanner {
 public:
  // Keeps the movers that no other node has room for in theirs.
  CrossingPlanner(Occupancy& occupancy, const Survey& survey, const Request& request);

  // Frees enough of each node for a job on these CPUs, ascending. If some movers find no room, it keeps them
  // in their nodes and gives nothing.
  std::optional<std::vector<Crossing>> make_room(std::span<const int> cpus);

 private:
  struct Spare {
    int cpus = 0;
    std::int64_t mib = 0;

    bool holds(const Occupancy::Mover& mover) const { return cpus > 0 && mib >= mover.portable_mib; }
  };

  int node_of(const Occupancy::Mover& mover) const { return occupancy_.machine().cpus[mover.cpu].node; }

  Occupancy& occupancy_;
  const Survey& survey_;
  std::vector<Spare> spare_;  // by node
};

}  // namespace startd::placement
