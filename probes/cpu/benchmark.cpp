#include "probes/cpu/benchmark.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <vector>

namespace startd::probes {
namespace {

constexpr double kSecondsPerBenchmark = 0.1;

// These bring an optimized build to about the figures of condor_kflops and condor_mips; see
// docs/admin/hardware.md.
constexpr double kKflopsScale = 0.48;
constexpr double kMipsPerStep = 35e-6;

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

// The work per second of the best round: interruptions only ever slow a round down.
template <typename Round>
double best_rate(Round round) {
  const double start = thread_seconds();
  double best = 0;
  for (double before = start; before - start < kSecondsPerBenchmark;) {
    // Where the clock is coarse, a round lasts until it ticks.
    double work = 0;
    double after = before;
    for (; after - before < kSecondsPerBenchmark / 20; after = thread_seconds()) work += round();
    best = std::max(best, work / (after - before));
    before = after;
  }
  return best;
}

// Keeps the compiler from dropping work whose result nobody reads.
void keep_result(const void* result) { asm volatile("" : : "r"(result) : "memory"); }

// Gaussian elimination, as in LINPACK. Returns the number of floating-point operations.
double eliminate(std::vector<double>& matrix, int order) {
  for (int i = 0; i < order * order; ++i) matrix[i] = i % (order + 1) == 0 ? order : 1.0 / (1 + i % 7);
  for (int pivot = 0; pivot < order; ++pivot) {
    const double* pivot_row = &matrix[pivot * order];
    for (int below = pivot + 1; below < order; ++below) {
      double* row = &matrix[below * order];
      const double factor = row[pivot] / pivot_row[pivot];
      for (int column = pivot; column < order; ++column) row[column] -= factor * pivot_row[column];
    }
  }
  keep_result(matrix.data());
  return 2.0 * order * order * order / 3;
}

// Integer arithmetic, branches, table look-ups and short copies, the mix of Dhrystone. Returns the number of
// steps.
double shuffle_records() {
  constexpr std::uint32_t kSteps = 50000;
  std::array<std::array<std::uint32_t, 8>, 64> records{};
  std::uint32_t state = 1;
  for (std::uint32_t step = 0; step < kSteps; ++step) {
    auto& record = records[step % records.size()];
    state = state * 33 + record[state % record.size()];
    if (step % 3 == 0) record = records[(step + 7) % records.size()];
    record[step % record.size()] ^= state / 7;
  }
  keep_result(records.data());
  return kSteps;
}

}  // namespace

Benchmark run_benchmark() {
  constexpr int kOrder = 100;
  std::vector<double> matrix(std::size_t{kOrder} * kOrder);
  const double flops = best_rate([&] { return eliminate(matrix, kOrder); });
  return {.kflops = static_cast<std::int64_t>(flops / 1000 * kKflopsScale),
          .mips = static_cast<std::int64_t>(best_rate(shuffle_records) * kMipsPerStep)};
}

}  // namespace startd::probes
