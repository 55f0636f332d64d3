#include "slots/placement/crossing.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

namespace startd::placement {

CrossingPlanner::CrossingPlanner(Occupancy& occupancy, const Survey& survey, const Request& request)
    : occupancy_(occupancy), survey_(survey), request_(request), spare_(survey.nodes.size()) {
  for (std::size_t node = 0; node < spare_.size(); ++node) {
    spare_[node].cpus = survey.nodes[node].free;
    if (occupancy.machine().nodes[node].id == kNone) continue;
    spare_[node].mib = std::numeric_limits<std::int64_t>::max();
    spare_[node].is_guess = static_cast<bool>(request.spare_mib);
  }
  keep_movers_without_room();
}

void CrossingPlanner::keep_movers_without_room() {
  for (std::size_t index = 0; index < occupancy_.movers().size(); ++index) {
    const Occupancy::Mover& mover = occupancy_.movers()[index];
    const auto takes_it = [&](const Spare& other) {
      return other.holds(mover) && &other != &spare_[node_of(mover)];
    };
    if (mover.portable_mib > 0 && std::ranges::none_of(spare_, takes_it)) occupancy_.keep_in_its_node(index);
  }
}

// Asking for a node's memory is slow, so only the node that would win is asked.
int CrossingPlanner::choose_destination(const Occupancy::Mover& mover, std::vector<Spare>& left) {
  // A node that wide jobs nearly fill is the least likely to be wanted for another.
  const auto rank = [&](int node) {
    const int taken = spare_[node].cpus - left[node].cpus;
    return std::pair(survey_.nodes[node].open - taken, left[node].cpus);
  };
  while (true) {
    int best = kNone;
    for (int node = 0; node < std::ssize(left); ++node) {
      if (left[node].holds(mover) && (best == kNone || rank(node) < rank(best))) best = node;
    }
    if (best == kNone || !std::exchange(spare_[best].is_guess, false)) return best;
    left[best].mib = spare_[best].mib = request_.spare_mib(occupancy_.machine().nodes[best].id);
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

  std::vector<Crossing> crossings;
  for (const auto& [mib, stays_put, index] : candidates) {
    Spare& home = left[node_of(movers[index])];
    if (home.cpus >= 0) continue;
    const int best = choose_destination(movers[index], left);
    if (best == kNone) {
      occupancy_.keep_in_its_node(index);
      continue;
    }
    ++home.cpus;
    --left[best].cpus;
    left[best].mib -= mib;
    crossings.push_back({index, best});
  }
  if (std::ranges::none_of(left, [](const Spare& node) { return node.cpus < 0; })) return crossings;
  keep_movers_without_room();
  return std::nullopt;
}

}  // namespace startd::placement
