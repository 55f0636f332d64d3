// bench-placement [quality|time]: prints the tables of docs/internals/placement.md. Build it optimized.
#include <ctime>
#include <string>
#include <string_view>

#include "tests/bench/placement/churn.h"

namespace startd::churn {
namespace {

constexpr int kStarts = 10000;
constexpr unsigned kSeeds = 4;
constexpr std::array kMeasures{&Figures::extra_nodes,    &Figures::extra_l3_groups,
                               &Figures::shared_core,    &Figures::needless_sharing,
                               &Figures::moves_per_step, &Figures::crossings_per_step};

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
  Rule timed_rule() {
    const Rule ours = our_rule(topology_);
    const auto timed_start = [this, ours](std::span<const placement::Holding> holdings, int count) {
      const double before = thread_microseconds();
      placement::Placement placed = ours.start(holdings, count);
      microseconds_.push_back(thread_microseconds() - before);
      return placed;
    };
    return {timed_start, ours.after_stop};
  }

  Shape shape_;
  bool only_one_cpu_jobs_;
  std::vector<double> microseconds_;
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
  if (argc > 2 || (!only.empty() && only != "quality" && only != "time")) {
    fmt::print(stderr, "usage: bench-placement [quality|time]\n");
    return 2;
  }
  if (only != "time") {
    for (const int load : {60, 90}) startd::churn::print_quality(load);
  }
  if (only != "quality") startd::churn::print_times();
}
