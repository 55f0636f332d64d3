// Random starts and stops on many machines. Each answer is judged against the topology's own sets.
#include <algorithm>
#include <filesystem>
#include <map>
#include <random>

#include "tests/unit/placement/machines.h"

namespace startd::placement {
namespace {

bool within_one(const std::vector<CpuSet>& domains, const CpuSet& set) {
  return std::any_of(domains.begin(), domains.end(),
                     [&](const CpuSet& domain) { return domain.includes(set); });
}

class RandomNode {
 public:
  RandomNode(const probes::Topology& topology, Unit unit, bool reserve_some, unsigned seed)
      : topology_(topology), placer_(topology, unit), unit_(unit), random_(seed), allowed_(topology.cpus) {
    for (const int thread : topology.cpus) {
      if (reserve_some && allowed_.size() > 1 && random_() % 8 == 0) allowed_.erase(thread);
    }
    for (const probes::Core& core : topology.cores) {
      kinds_.resize(std::max<std::size_t>(kinds_.size(), core.kind + 1));
      kinds_[core.kind] |= core.threads;
      if (unit == Unit::kThread) {
        for (const int thread : core.threads) cpus_.push_back({thread});
      } else {
        cpus_.push_back(core.threads);
      }
    }
    for (CpuSet& cpu : cpus_) cpu &= allowed_;
    std::erase(cpus_, CpuSet{});
    for (const probes::NumaNode& node : topology.numa_nodes) nodes_.push_back(node.cpus);
  }

  void churn(int steps) {
    for (int step = 0; step < steps; ++step) {
      const int free = count(allowed_ - held());
      const int wanted = next_count();
      CAPTURE(step, wanted, allowed_.to_string(), held().to_string());
      if (wanted <= free) {
        start(wanted);
      } else {
        REQUIRE_FALSE(placer_.place(holdings_, {wanted, allowed_}));
        stop();
      }
      check_no_needless_sharing();
      if (step % 8 == 0) check_largest_free();
    }
  }

  // Starts and stops jobs on up to three times the hardware.
  void overcommit(int steps) {
    for (int step = 0; step < steps; ++step) {
      const std::vector<int> before = loads(sets_held());
      if (*std::min_element(before.begin(), before.end()) >= 2) stop();
      const int wanted = next_count();
      const std::vector<int> load = loads(sets_held());
      const Placement placed =
          test::must(placer_.place(holdings_, {.count = wanted, .allowed = allowed_, .may_share = true}));
      REQUIRE(count(placed.cpus) == wanted);
      if (wanted > std::count(load.begin(), load.end(), 0)) check_least_loaded(load, placed.cpus);
      apply(placed.moves);
      holdings_.push_back({placed.cpus, true});
    }
  }

  void check_division(int times_the_hardware) {
    std::vector<int> sizes;
    for (int left = times_the_hardware * count(allowed_); left > 0; left -= sizes.back()) {
      sizes.push_back(std::min(left, next_count()));
    }
    const std::vector<CpuSet> shares = placer_.divide(sizes, allowed_);
    for (std::size_t slot = 0; slot < sizes.size(); ++slot) REQUIRE(count(shares[slot]) == sizes[slot]);
    REQUIRE(loads(shares) == std::vector<int>(cpus_.size(), times_the_hardware));
  }

  void check_layouts() const {
    const std::map<Layout, std::vector<CpuSet>> levels{{Layout::kMachine, {topology_.cpus}},
                                                       {Layout::kSocket, topology_.sockets},
                                                       {Layout::kNuma, nodes_},
                                                       {Layout::kL3, topology_.l3_groups},
                                                       {Layout::kKind, kinds_}};
    for (const auto& [layout, domains] : levels) {
      const std::vector<CpuSet> parts = placer_.partition(layout, allowed_);
      REQUIRE(loads(parts) == std::vector<int>(cpus_.size(), 1));
      for (const CpuSet& part : parts) {
        const auto is_part = [&](const CpuSet& domain) { return (domain & allowed_) == part; };
        const auto meets_part = [&](const CpuSet& domain) { return domain.intersects(part); };
        REQUIRE_FALSE(part.empty());
        REQUIRE((std::any_of(domains.begin(), domains.end(), is_part) ||
                 std::none_of(domains.begin(), domains.end(), meets_part)));
      }
    }
  }

 private:
  int count(const CpuSet& set) const {
    if (unit_ == Unit::kThread) return set.size();
    return static_cast<int>(
        std::count_if(cpus_.begin(), cpus_.end(), [&](auto& cpu) { return set.includes(cpu); }));
  }

  int next_count() {
    const auto all = static_cast<unsigned>(cpus_.size());
    const unsigned widest = random_() % 2 == 0 ? 1 : random_() % 6 == 0 ? all : std::max(all / 8, 4U);
    return 1 + static_cast<int>(random_() % std::min(widest, all));
  }

  std::vector<CpuSet> sets_held() const {
    std::vector<CpuSet> sets;
    sets.reserve(holdings_.size());
    for (const Holding& holding : holdings_) sets.push_back(holding.cpus);
    return sets;
  }

  CpuSet held() const {
    CpuSet all;
    for (const Holding& holding : holdings_) all |= holding.cpus;
    return all;
  }

  // How many of the sets have each allowed CPU.
  std::vector<int> loads(const std::vector<CpuSet>& sets) const {
    std::vector<int> by_thread(topology_.cpus.last() + 1);
    for (const CpuSet& set : sets) {
      REQUIRE(allowed_.includes(set));
      for (const int thread : set) ++by_thread[thread];
    }
    std::vector<int> by_cpu;
    by_cpu.reserve(cpus_.size());
    for (const CpuSet& cpu : cpus_) by_cpu.push_back(by_thread[cpu.first()]);
    return by_cpu;
  }

  void start(int wanted) {
    const CpuSet free = allowed_ - held();
    const Request request{
        .count = wanted, .allowed = allowed_, .movable = random_() % 4 != 0, .portable = random_() % 3 != 0};
    const Placement placed = test::must(placer_.place(holdings_, request));
    const Placement again = test::must(placer_.place(holdings_, request));
    CAPTURE(placed.cpus.to_string(), placed.why);
    REQUIRE((placed.cpus == again.cpus && placed.moves == again.moves));
    REQUIRE(count(placed.cpus) == wanted);
    if (wanted > 1) check_locality(free, placed.cpus);
    REQUIRE((wanted > 1 || std::ranges::none_of(placed.moves, &Move::crosses)));
    apply(placed.moves);
    REQUIRE(allowed_.includes(placed.cpus));
    REQUIRE_FALSE(placed.cpus.intersects(held()));
    holdings_.push_back({placed.cpus, request.movable, request.portable ? 100 : 0});
    REQUIRE(count(allowed_ - held()) == count(free) - wanted);
  }

  void stop() {
    holdings_.erase(holdings_.begin() + static_cast<std::ptrdiff_t>(random_() % holdings_.size()));
    apply(placer_.rebalance(holdings_, allowed_));
    REQUIRE(placer_.rebalance(holdings_, allowed_).empty());
  }

  void apply(const std::vector<Move>& moves) {
    for (const Move& move : moves) {
      Holding& holding = holdings_.at(move.holding);
      REQUIRE((holding.movable && count(holding.cpus) == 1 && count(move.cpus) == 1));
      REQUIRE((move.cpus != holding.cpus && allowed_.includes(move.cpus)));
      REQUIRE((!move.crosses || holding.portable_mib > 0));
      REQUIRE(move.crosses != std::all_of(nodes_.begin(), nodes_.end(), [&](const CpuSet& node) {
                return node.includes(holding.cpus) == node.includes(move.cpus);
              }));
      holding.cpus = move.cpus;
    }
  }

  // A job is in one domain of each level that had the free CPUs for it.
  void check_locality(const CpuSet& free, const CpuSet& placed) const {
    const int wanted = count(placed);
    const auto had_room = [&](const std::vector<CpuSet>& domains) {
      return std::any_of(domains.begin(), domains.end(),
                         [&](auto& domain) { return count(domain & free) >= wanted; });
    };
    if (had_room(kinds_)) REQUIRE(within_one(kinds_, placed));
    if (kinds_.size() > 1) return;
    if (had_room(nodes_)) REQUIRE(within_one(nodes_, placed));
    if (had_room(topology_.l3_groups)) REQUIRE(within_one(topology_.l3_groups, placed));
  }

  void check_least_loaded(const std::vector<int>& load, const CpuSet& placed) const {
    int heaviest_taken = 0;
    int lightest_left = std::numeric_limits<int>::max();
    for (std::size_t cpu = 0; cpu < cpus_.size(); ++cpu) {
      if (placed.includes(cpus_[cpu])) {
        heaviest_taken = std::max(heaviest_taken, load[cpu]);
      } else {
        lightest_left = std::min(lightest_left, load[cpu]);
      }
    }
    REQUIRE(heaviest_taken <= lightest_left);
  }

  // No mover shares a core while one in its node idles.
  void check_no_needless_sharing() const {
    const CpuSet busy = held();
    CpuSet movers;
    for (const Holding& holding : holdings_) {
      if (holding.movable && holding.cpus.size() == 1) movers |= holding.cpus;
    }
    CpuSet idle;
    CpuSet crowded;
    for (const probes::Core& core : topology_.cores) {
      if (!core.threads.intersects(busy)) {
        idle |= core.threads & allowed_;
      } else if (core.threads.intersects(movers) && (core.threads & busy).size() > 1) {
        crowded |= core.threads;
      }
    }
    for (const CpuSet& cpus : placer_.partition(Layout::kNuma, topology_.cpus)) {
      REQUIRE_FALSE((cpus.intersects(idle) && cpus.intersects(crowded)));
    }
  }

  // A job of the advertised width lands in one domain, and a wider one does not unless jobs cross.
  void check_largest_free() const {
    const LargestFree largest = placer_.largest_free(holdings_, allowed_);
    const auto lands_in_one = [&](int wanted, const std::vector<CpuSet>& domains, std::int64_t spare_mib) {
      const Result<Placement> placed = placer_.place(
          holdings_, {.count = wanted, .allowed = allowed_, .spare_mib = [=](int) { return spare_mib; }});
      return placed && within_one(domains, placed->cpus);
    };
    std::vector<CpuSet> nodes = placer_.partition(Layout::kNuma, topology_.cpus);
    std::erase_if(nodes, [&](const CpuSet& node) { return !within_one(nodes_, node); });
    for (const auto& [width, domains] : {std::pair(largest.numa, nodes), {largest.l3, topology_.l3_groups}}) {
      CAPTURE(largest.numa, largest.l3, width);
      if (width > 1) REQUIRE(lands_in_one(width, domains, 1000));
      REQUIRE_FALSE(lands_in_one(width + 1, domains, 0));
    }
  }

  const probes::Topology& topology_;
  Placer placer_;
  Unit unit_;
  std::mt19937 random_;
  CpuSet allowed_;
  std::vector<CpuSet> cpus_;  // the allowed threads of each unit of placement
  std::vector<CpuSet> nodes_;
  std::vector<CpuSet> kinds_;
  std::vector<Holding> holdings_;
};

void check_properties(const probes::Topology& topology, int steps) {
  unsigned seed = 0;
  for (const Unit unit : {Unit::kThread, Unit::kCore}) {
    for (const bool reserve_some : {false, true}) {
      CAPTURE(unit == Unit::kCore, reserve_some);
      RandomNode node(topology, unit, reserve_some, ++seed);
      node.check_layouts();
      node.check_division(1);
      node.check_division(2);
      node.churn(steps);
      node.overcommit(steps / 2);
    }
  }
}

}  // namespace

TEST_CASE("placement keeps its promises on synthetic machines") {
  for (const char* description :
       {"core:1 pu:1", "core:1 pu:2", "pack:2 numa:1 l3:2 core:4 pu:2", "pack:2 l3:1 numa:2 core:3 pu:2",
        "numa:2 pack:2 l3:1 core:3 pu:1", "pack:2 numa:2 core:2 pu:4", "pack:1 l3:3 core:2 pu:8"}) {
    CAPTURE(description);
    check_properties(synthetic(description), 200);
  }
  check_properties(hybrid(), 200);
  check_properties(ragged(), 200);
}

TEST_CASE("placement keeps its promises on recorded machines") {
  const std::optional<std::string> folder = test::shared_path("hardware/topologies");
  if (!folder) return;
  int machines = 0;
  for (const auto& entry : std::filesystem::directory_iterator(*folder)) {
    if (entry.path().extension() != ".xml") continue;
    CAPTURE(entry.path().filename().string());
    check_properties(test::must(probes::load_topology(entry.path())), 80);
    ++machines;
  }
  CHECK(machines > 0);
}

}  // namespace startd::placement
