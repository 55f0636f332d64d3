// bench-placement [quality|large|time]: prints the tables of docs/internals/placement.md. Build it optimized.
#include <ctime>
#include <string>
#include <string_view>

#include "probes/host/readings.h"
#include "tests/bench/placement/churn.h"

namespace startd::churn {
namespace {

constexpr int kStarts = 10000;
constexpr unsigned kSeeds = 4;
constexpr std::array kMeasures{&Figures::extra_nodes,    &Figures::extra_l3_groups,
                               &Figures::shared_core,    &Figures::needless_sharing,
                               &Figures::moves_per_step, &Figures::crossings_per_step};

// The mean over the seeds, which alternate between the two sibling numberings.
Figures measure(Shape shape, int load, Rule (*make_rule)(const probes::Topology&),
                unsigned large_percent = 0) {
  Figures mean;
  for (unsigned seed = 1; seed <= kSeeds; ++seed) {
    shape.adjacent_siblings = seed % 2 == 0;
    const probes::Topology topology = topology_of(shape);
    Simulation simulation(topology, make_rule(topology), load, seed);
    simulation.set_large_percent(large_percent);
    const Figures figures = simulation.run(kStarts);
    for (const auto member : kMeasures) mean.*member += figures.*member / kSeeds;
  }
  return mean;
}

// A figure that misses its target is in bold.
std::string table_cells(const Figures& figures) {
  std::string cells;
  for (const auto member : kMeasures) {
    const bool is_per_step = member == &Figures::moves_per_step || member == &Figures::crossings_per_step;
    cells += fmt::format(" {0}{1:.{2}f}{0} |", figures.*member > kTargets.*member ? "**" : "",
                         figures.*member, is_per_step ? 2 : 1);
  }
  return cells;
}

void print_quality(int load) {
  fmt::print("At {}% load, ours and then the lowest free CPUs:\n\n", load);
  const std::string_view measures = " Nodes % | L3 % | Core % | Idle % | Moves | Crossings |";
  fmt::print("| Threads | NUMA nodes | L3 groups |{0}{0}\n", measures);
  fmt::print("|---|---|---|{0}{0}\n", "---|---|---|---|---|---|");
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

void print_large_jobs() {
  fmt::print("At 90% load, Nodes % and L3 % by the share of one-CPU jobs that are too large to cross:\n\n");
  fmt::print(
      "| Threads | NUMA nodes | L3 groups | 25% | 50% | 75% | 100% |\n|---|---|---|---|---|---|---|\n");
  for (const int threads : {64, 96, 128, 192, 256}) {
    for (const auto& [nodes, l3_groups] : kNodesAndL3Groups) {
      fmt::print("| {} | {} | {} |", threads, nodes, l3_groups);
      for (const unsigned percent : {25, 50, 75, 100}) {
        const Figures figures = measure({threads, nodes, l3_groups}, 90, our_rule, percent);
        fmt::print(" {:.1f}, {:.1f} |", figures.extra_nodes, figures.extra_l3_groups);
      }
      fmt::print("\n");
    }
  }
  fmt::print("\n");
}

// CPU time, so that other work on the machine does not count.
double thread_microseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e6 + static_cast<double>(now.tv_nsec) / 1e3;
}

// A settled simulation at 90% load that keeps the time of each further place() call.
class TimedMachine {
 public:
  TimedMachine(const Shape& shape, bool only_one_cpu_jobs)
      : shape_(shape), only_one_cpu_jobs_(only_one_cpu_jobs) {
    if (only_one_cpu_jobs) simulation_.start_only_one_cpu_jobs();
    simulation_.fill_and_settle();
    microseconds_.clear();
  }
  TimedMachine(const TimedMachine&) = delete;
  TimedMachine& operator=(const TimedMachine&) = delete;

  void start_jobs(int count) { simulation_.start_jobs(count); }

  void print_row() {
    std::sort(microseconds_.begin(), microseconds_.end());
    fmt::print("| {} | {} | {} | {} | {:.1f} | {:.0f} |\n", only_one_cpu_jobs_ ? "one CPU" : "mixed",
               shape_.threads, shape_.nodes, shape_.l3_groups, microseconds_[microseconds_.size() / 2],
               microseconds_[microseconds_.size() * 99 / 100]);
  }

 private:
  // Does the daemon's work for a job's destination: a scan of the jobs, and a look at a real node.
  std::int64_t spare_mib(int node) const {
    const auto is_there = [&](const placement::Holding& held) {
      return held.cpus.intersects(topology_.numa_nodes[node].cpus);
    };
    return shape_.threads - std::ranges::count_if(holdings_, is_there) +
           probes::read_available_memory(0).value_or(0);
  }

  Rule timed_rule() {
    const Rule ours = rule_with(topology_, [this](int node) { return spare_mib(node); });
    const auto timed_start = [this, ours](std::span<const placement::Holding> holdings, int count,
                                          bool is_small) {
      holdings_ = holdings;
      const double before = thread_microseconds();
      placement::Placement placed = ours.start(holdings, count, is_small);
      microseconds_.push_back(thread_microseconds() - before);
      return placed;
    };
    return {timed_start, ours.after_stop};
  }

  Shape shape_;
  bool only_one_cpu_jobs_;
  std::vector<double> microseconds_;
  std::span<const placement::Holding> holdings_;  // during a placement
  probes::Topology topology_ = topology_of(shape_);
  Simulation simulation_{topology_, timed_rule(), 90, 1};
};

// The two take turns, since a virtual CPU's speed drifts by the second.
void print_times_of(const Shape& small_shape, const Shape& large_shape, bool only_one_cpu_jobs) {
  constexpr int kTurns = 20;
  constexpr int kStartsPerTurn = 100;
  TimedMachine small(small_shape, only_one_cpu_jobs);
  TimedMachine large(large_shape, only_one_cpu_jobs);
  for (int turn = 0; turn < kTurns; ++turn) {
    small.start_jobs(kStartsPerTurn);
    large.start_jobs(kStartsPerTurn);
  }
  small.print_row();
  large.print_row();
}

void print_times() {
  fmt::print("| Jobs | Threads | NUMA nodes | L3 groups | Median, µs | 99th percentile, µs |\n");
  fmt::print("|---|---|---|---|---|---|\n");
  for (const bool only_one_cpu_jobs : {false, true}) {
    print_times_of({384, 2, 24}, {3840, 2, 240}, only_one_cpu_jobs);
    print_times_of({384, 24, 24}, {3840, 240, 240}, only_one_cpu_jobs);
  }
}

}  // namespace
}  // namespace startd::churn

int main(int argc, char** argv) {
  const std::string_view only = argc > 1 ? argv[1] : "";
  if (argc > 2 || (!only.empty() && only != "quality" && only != "large" && only != "time")) {
    fmt::print(stderr, "usage: bench-placement [quality|large|time]\n");
    return 2;
  }
  if (only.empty() || only == "quality") {
    for (const int load : {60, 90}) startd::churn::print_quality(load);
  }
  if (only.empty() || only == "large") startd::churn::print_large_jobs();
  if (only.empty() || only == "time") startd::churn::print_times();
}
