// Runs a history's jobs through one node's slots, in simulated time.
//
// A job arrives when it was queued, and starts as soon as a slot has room: the tightest, if several have.
// When room comes free, the oldest job that fits gets it. As in a pool, nothing is held back for a wide job.
#pragma once

#include <span>
#include <vector>

#include "slots/replay/cpu_rule.h"
#include "slots/replay/history.h"
#include "slots/replay/locality.h"

namespace startd::replay {

// In seconds, from a job's arrival to its start.
struct Waits {
  std::int64_t jobs = 0;  // that waited at all; the other figures are over all jobs
  double mean = 0;
  double wide_mean = 0;
  std::int64_t median = 0;
  std::int64_t p95 = 0;
  std::int64_t longest = 0;
};

// The node from this time until that of the next.
struct Moment {
  std::int64_t time = 0;
  double cpus = 0;  // that its jobs asked for
  double waiting_jobs = 0;
  double shared_cores = 0;
};

struct Outcome {
  std::int64_t cpus = 0;  // on offer
  std::int64_t memory_mib = 0;
  std::int64_t slots = 0;
  std::int64_t jobs = 0;       // that ran
  std::int64_t too_large = 0;  // for every slot
  std::int64_t seconds = 0;    // from the first arrival to the last end
  // Requests, as shares of what is on offer over that time.
  double cpu_use = 0;
  double memory_use = 0;
  // What the use would be if no job had to wait. Above 1, the history is too much for this node.
  double cpu_demand = 0;
  double memory_demand = 0;
  Waits waits;
  Locality locality;
  std::int64_t moves = 0;
  std::int64_t crossings = 0;
  std::vector<Moment> timeline;
};

// The jobs are in order of arrival. Backfill slots stay empty.
Result<Outcome> replay(std::span<const Job> jobs, const slots::Layout& layout, CpuRule& rule);

// The means over `count` equal parts of the time from `start` to `end`.
std::vector<Moment> resampled(std::span<const Moment> timeline, std::int64_t start, std::int64_t end,
                              int count);

}  // namespace startd::replay
