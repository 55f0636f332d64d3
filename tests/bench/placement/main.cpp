// bench-placement [quality|time]: prints the tables of docs/placement.md. Build it optimized.
#include <chrono>
#include <string>
#include <string_view>

#include "tests/bench/placement/churn.h"

namespace startd::churn {
namespace {

constexpr int kStarts = 10000;
constexpr unsigned kSeeds = 4;
constexpr std::array kMeasures{&Figures::extra_nodes, &Figures::extra_l3_groups, &Figures::shared_core,
                               &Figures::needless_sharing, &Figures::moves_per_step};

// The mean over the seeds, which alternate between the two sibling numberings.
Figures measure(Shape shape, int load, Rule (*make_rule)(const probes::Topology&)) {
  Figures mean;
  for (unsigned seed = 1; seed <= kSeeds; ++seed) {
    shape.adjacent_siblings = seed % 2 == 0;
    const probes::Topology topology = topology_of(shape);
    const Figures figures = Simulation(topology, make_rule(topology), load, seed).run(kStarts);
    for (const auto member : kMeasures) mean.*member += figures.*member / kSeeds;
  }
  return mean;
}

// A figure that misses its target is in bold.
std::string table_cells(const Figures& figures) {
  std::string cells;
  for (const auto member : kMeasures) {
    cells += fmt::format(" {0}{1:.{2}f}{0} |", figures.*member > kTargets.*member ? "**" : "",
                         figures.*member, member == &Figures::moves_per_step ? 2 : 1);
  }
  return cells;
}

void print_quality(int load) {
  fmt::print("At {}% load, ours and then the lowest free CPUs:\n\n", load);
  const std::string_view measures = " Nodes % | L3 % | Core % | Idle % | Moves |";
  fmt::print("| Threads | NUMA nodes | L3 groups |{0}{0}\n", measures);
  fmt::print("|---|---|---|{0}{0}\n", "---|---|---|---|---|");
  for (const int threads : {64, 96, 128, 192, 256}) {
    for (const auto& [nodes, l3_groups] : kNodesAndL3Groups) {
      const Shape shape{threads, nodes, l3_groups};
      fmt::print("| {} | {} | {} |{}{}\n", threads, nodes, l3_groups,
                 table_cells(measure(shape, load, our_rule)),
                 table_cells(measure(shape, load, lowest_free_rule)));
    }
  }
  fmt::print("\n");
}

// The time of each place() call of a simulation at 90% load, in microseconds, ascending.
std::vector<double> time_placements(const Shape& shape, bool only_one_cpu_jobs) {
  const probes::Topology topology = topology_of(shape);
  const Rule ours = our_rule(topology);
  std::vector<double> times;
  const auto timed_start = [&](std::span<const placement::Holding> holdings, int count) {
    const auto before = std::chrono::steady_clock::now();
    placement::Placement placed = ours.start(holdings, count);
    times.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - before).count());
    return placed;
  };
  constexpr int kTimed = 2000;
  Simulation simulation(topology, {timed_start, ours.after_stop}, 90, 1);
  if (only_one_cpu_jobs) simulation.start_only_one_cpu_jobs();
  simulation.run(kTimed);
  times.erase(times.begin(), times.end() - kTimed);
  std::sort(times.begin(), times.end());
  return times;
}

void print_times() {
  fmt::print("| Jobs | Threads | NUMA nodes | L3 groups | Median, µs | 99th percentile, µs |\n");
  fmt::print("|---|---|---|---|---|---|\n");
  for (const bool only_one_cpu_jobs : {false, true}) {
    for (const Shape& shape :
         {Shape{384, 2, 24}, Shape{3840, 2, 240}, Shape{384, 24, 24}, Shape{3840, 240, 240}}) {
      const std::vector<double> times = time_placements(shape, only_one_cpu_jobs);
      fmt::print("| {} | {} | {} | {} | {:.1f} | {:.0f} |\n", only_one_cpu_jobs ? "one CPU" : "mixed",
                 shape.threads, shape.nodes, shape.l3_groups, times[times.size() / 2],
                 times[times.size() * 99 / 100]);
    }
  }
}

}  // namespace
}  // namespace startd::churn

int main(int argc, char** argv) {
  const std::string_view only = argc > 1 ? argv[1] : "";
  if (argc > 2 || (!only.empty() && only != "quality" && only != "time")) {
    fmt::print(stderr, "usage: bench-placement [quality|time]\n");
    return 2;
  }
  if (only != "time") {
    for (const int load : {60, 90}) startd::churn::print_quality(load);
  }
  if (only != "quality") startd::churn::print_times();
}
