#include "tests/bench/placement/churn.h"

#include "tests/unit/support.h"

namespace startd::churn {
namespace {

Figures simulate(const Shape& shape, int load, int starts,
                 Rule (*make_rule)(const probes::Topology&) = our_rule) {
  const probes::Topology topology = topology_of(shape);
  return Simulation(topology, make_rule(topology), load, 1).run(starts);
}

void check_targets(const Shape& shape, int load, int starts) {
  CAPTURE(shape.threads, shape.nodes, shape.l3_groups, load);
  const Figures figures = simulate(shape, load, starts);
  CHECK(figures.extra_nodes <= kTargets.extra_nodes);
  CHECK(figures.extra_l3_groups <= kTargets.extra_l3_groups);
  CHECK(figures.shared_core <= kTargets.shared_core);
  CHECK(figures.needless_sharing <= kTargets.needless_sharing);
  CHECK(figures.moves_per_step <= kTargets.moves_per_step);
  CHECK(figures.crossings_per_step <= kTargets.crossings_per_step);
}

}  // namespace

TEST_CASE("the simulation sees what is wrong with taking the lowest free CPUs") {
  const Figures figures = simulate({256, 8, 16}, 90, 1000, lowest_free_rule);
  CHECK(figures.extra_nodes > 70);
  CHECK(figures.extra_l3_groups > 80);
  CHECK(figures.shared_core > 85);
  CHECK(figures.needless_sharing > 5);
  CHECK(figures.moves_per_step == 0);
}

TEST_CASE("placement meets its targets at 60% load") {
  for (const int threads : {64, 128, 256}) {
    for (const auto& [nodes, l3_groups] : kNodesAndL3Groups) {
      check_targets({threads, nodes, l3_groups, l3_groups == 8}, 60, 200);
    }
  }
}

TEST_CASE("placement meets its targets at 90% load") {
  for (const Shape& shape : {Shape{64, 2, 2}, Shape{64, 2, 8, true}, Shape{128, 2, 8}, Shape{64, 8, 8},
                             Shape{128, 8, 16}, Shape{256, 2, 16, true}, Shape{256, 8, 16}}) {
    check_targets(shape, 90, 4000);
  }
}

}  // namespace startd::churn
