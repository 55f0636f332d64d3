// A short measure of one CPU's speed, on about the scale of HTCondor's own benchmarks.
#pragma once

#include <cstdint>

namespace startd::probes {

struct Benchmark {
  std::int64_t kflops = 0;  // KFlops
  std::int64_t mips = 0;    // Mips
};

// Keeps the calling thread busy for about a fifth of a second. Counts only the time that the thread ran.
Benchmark run_benchmark();

}  // namespace startd::probes
