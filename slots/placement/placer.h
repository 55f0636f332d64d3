// Chooses CPUs for jobs. Pure and deterministic: a Placer knows the machine's shape and nothing else, and
// each call is told who holds what. docs/internals/placement.md explains the rule.
//
// Sets are always of hardware threads, and counts always in the Placer's unit. Threads that the topology
// lacks are ignored, so holdings may come from an older record or cover other slots of the machine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "probes/base/result.h"
#include "probes/cpu/cpu_set.h"
#include "probes/cpu/topology.h"

namespace startd::placement {

// What one of a slot's `Cpus` is. A job that holds a core owns all its threads.
enum class Unit { kThread, kCore };

struct Holding {
  CpuSet cpus;
  bool movable = false;  // heeded only for a holding of one CPU
  // Above 0, a movable holding may cross to another NUMA node that has this much memory to spare.
  std::int64_t portable_mib = 0;
};

struct Request {
  int count = 1;
  CpuSet allowed;          // the parent slot's share of the machine
  CpuSet near;             // CPUs to be close to, such as those local to the job's GPUs; may be empty
  bool movable = false;    // what the new holding will be
  bool portable = false;   // likewise
  bool may_share = false;  // NUM_CPUS exceeds the hardware, so held CPUs may be handed out again
  // What the NUMA node with this number has to spare. Asked only if a job is about to cross. Empty: plenty.
  std::function<std::int64_t(int node)> spare_mib;
};

// A movable one-CPU holding gets another CPU of the allowed set. The moves of one call take effect together,
// and name each holding at most once.
struct Move {
  std::size_t holding = 0;  // index into the call's holdings
  CpuSet cpus;
  bool crosses = false;  // to another NUMA node, which happens only when a wide job starts

  bool operator==(const Move&) const = default;
};

struct Placement {
  CpuSet cpus;
  std::string why;  // a short sentence for people
  std::vector<Move> moves;
};

// The widest request that place() would put within one NUMA node, and within one L3 group, if no job
// crosses. The latter is 0 on a machine without L3 caches.
struct LargestFree {
  int numa = 0;
  int l3 = 0;
};

// The values of SLOT_LAYOUT.
enum class Layout { kMachine, kSocket, kNuma, kL3, kKind };

class Machine;

// Cheap to copy.
class Placer {
 public:
  Placer(const probes::Topology& topology, Unit unit);

  // How many CPUs, in this Placer's unit, have a thread in the set.
  int count(const CpuSet& cpus) const;

  // Fails only if the count is below 1, nothing is allowed, or too few CPUs are free and may not be shared
  // ("needs 8 CPUs, 3 are free"). A sharing request wider than the allowed set gets all of it.
  Result<Placement> place(std::span<const Holding> holdings, const Request& request) const;

  // The moves to make after a job has ended.
  std::vector<Move> rebalance(std::span<const Holding> holdings, const CpuSet& allowed) const;

  LargestFree largest_free(std::span<const Holding> holdings, const CpuSet& allowed) const;

  // One set for each fixed slot, aligned with the hardware: two halves get a socket each, and one-CPU slots
  // spread over the cores before doubling up. Sets overlap only if the sizes add up to more than is allowed,
  // and then evenly. A size below 1 gets an empty set.
  std::vector<CpuSet> divide(std::span<const int> sizes, const CpuSet& allowed) const;

  // Splits the allowed CPUs into non-empty, disjoint sets that cover them, in hardware order (kinds: fastest
  // first). CPUs under no node or no L3 cache form sets of their own.
  std::vector<CpuSet> partition(Layout layout, const CpuSet& allowed) const;

 private:
  std::shared_ptr<const Machine> machine_;
};

}  // namespace startd::placement
