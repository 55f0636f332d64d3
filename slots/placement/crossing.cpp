#include "slots/placement/crossing.h"

#include <algorithm>
#include <limits>
#include <tuple>

namespace startd::placement {

CrossingPlanner::CrossingPlanner(Occupancy& occupancy, const Survey& survey, const Request& request)
    : occupancy_(occupancy), survey_(survey), spare_(survey.nodes.size()) {
  for (std::size_t node = 0; node < spare_.size(); ++node) {
    const int id = occupancy.machine().nodes[node].id;
    spare_[node].cpus = survey.nodes[node].free;
    if (id == kNone || spare_[node].cpus == 0) continue;
    spare_[node].mib = request.spare_mib ? request.spare_mib(id) : std::numeric_limits<std::int64_t>::max();
  }
  for (std::size_t index = 0; index < occupancy.movers().size(); ++index) {
    const Occupancy::Mover& mover = occupancy.movers()[index];
    const auto takes_it = [&](const Spare& other) {
      return other.holds(mover) && &other != &spare_[node_of(mover)];
    };
    if (mover.portable_mib > 0 && std::ranges::none_of(spare_, takes_it)) occupancy.keep_in_its_node(index);
  }
}

std::optional<std::vector<Crossing>> CrossingPlanner::make_room(std::span<const int> cpus) {
  const std::vector<Occupancy::Mover>& movers = occupancy_.movers();
  std::vector<Spare> left = spare_;
  for (const int cpu : cpus) --left[occupancy_.machine().cpus[cpu].node].cpus;

  // The least memory goes first; among equals, a job that has to give up its CPU anyway.
  std::vector<std::tuple<std::int64_t, bool, std::size_t>> candidates;
  for (std::size_t index = 0; index < movers.size(); ++index) {
    const Occupancy::Mover& mover = movers[index];
    if (left[node_of(mover)].cpus < 0 && occupancy_.can_leave(mover))
      candidates.emplace_back(mover.portable_mib, !std::ranges::binary_search(cpus, mover.cpu), index);
  }
  std::ranges::sort(candidates);

  // A node that wide jobs nearly fill is the least likely to be wanted for another.
  const auto rank = [&](int node) {
    const int taken = spare_[node].cpus - left[node].cpus;
    return std::pair(survey_.nodes[node].open - taken, left[node].cpus);
  };
  std::vector<Crossing> crossings;
  for (const auto& [mib, stays_put, index] : candidates) {
    Spare& home = left[node_of(movers[index])];
    if (home.cpus >= 0) continue;
    int best = kNone;
    for (int node = 0; node < std::ssize(left); ++node) {
      if (left[node].holds(movers[index]) && (best == kNone || rank(node) < rank(best))) best = node;
    }
    if (best == kNone) {
      occupancy_.keep_in_its_node(index);
      continue;
    }
    ++home.cpus;
    left[best] = {left[best].cpus - 1, left[best].mib - mib};
    crossings.push_back({index, best});
  }
  if (std::ranges::any_of(left, [](const Spare& node) { return node.cpus < 0; })) return std::nullopt;
  return crossings;
}

}  // namespace startd::placement
