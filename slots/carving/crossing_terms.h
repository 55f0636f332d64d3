// When a one-CPU job may cross to another NUMA node, with its memory.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "slots/carving/allocation.h"
#include "slots/sizing/layout.h"

namespace startd::slots {

// The kernel copies about this much in a second or so.
inline constexpr std::int64_t kMostPortableMib = 2048;
// What a job counts as until it has been measured.
inline constexpr std::int64_t kUnmeasuredMib = 128;
// After a crossing, so that no job spends much of its time being copied.
inline constexpr std::int64_t kCrossingRestSeconds = 10;

// What a SlotManager cannot find out by itself.
struct CrossingFacts {
  std::int64_t now = 0;  // seconds on a clock that is never set
  // What the kernel could give of a node's memory now. Empty, or nothing, if that is not known.
  std::function<std::optional<std::int64_t>(int node)> available_mib;
};

// The node that a one-CPU job's memory belongs on. -1 for a wide job, and where there is no other node.
int home_node(const Layout& layout, const Allocation& allocation);

// The memory that another node must have to spare for this job, or 0 if it may not cross now.
std::int64_t memory_to_cross(const Allocation& allocation, std::int64_t now);

// What is neither promised to the jobs on a node's CPUs nor in use.
std::int64_t spare_memory(const Layout& layout, std::span<const Allocation> allocations,
                          const CrossingFacts& facts, int node);

}  // namespace startd::slots
