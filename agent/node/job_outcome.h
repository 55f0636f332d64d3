// What is said of a job in HTCondor's names and numbers, whether it came from a pool or from `agent run`.
#pragma once

#include "agent/guard/job_status.h"
#include "slots/classad/ad.h"

namespace startd::node {

// HoldReasonCode.
inline constexpr int kHeldByPolicy = 21;
inline constexpr int kHeldOutOfResources = 34;

int hold_code_of(guard::Overrun overrun);

double thousandths(double value);
// Rounded up.
std::int64_t units_of(std::int64_t bytes, std::int64_t unit);

// CpusUsage, ThreadsUsage, Oversubscribed, ResidentSetSize and MemoryUsage.
classad::Ad use_of_slot(const guard::JobStatus& status);
void add_cpu_times(classad::Ad& ad, const guard::Usage& usage);

}  // namespace startd::node
