// The soft memory policy on cgroup v2. A job's memory.low protects no more than that of each group above it.
//
// So those groups get the sum of the jobs' values: with more, the kernel would share the rest out among the
// jobs that are past theirs. What somebody else has set there stays if it is higher, and comes back if not.
#pragma once

#include <cstdint>
#include <string>

namespace startd::guard {

// 0 if the group has none, or is gone.
std::int64_t protected_bytes(const std::string& group);
// Call when the jobs' groups in `parent` have changed.
void pass_protection_up(const std::string& parent);

}  // namespace startd::guard
