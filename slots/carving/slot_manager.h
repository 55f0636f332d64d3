// Who holds what. Stores the allocations and derives what is free; makes no system call.
//
// Slots go by their short names, "slot1" and "slot1_3". The moves that a call returns are already recorded
// here: the caller applies them to the running jobs. After a reconfiguration or CPU hotplug, build a new
// manager, restore() every allocation, oldest first, and call repair().
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "probes/base/result.h"
#include "slots/carving/allocation.h"
#include "slots/carving/crossing_terms.h"
#include "slots/carving/neighbour.h"
#include "slots/carving/request.h"
#include "slots/carving/unclaimed.h"
#include "slots/sizing/layout.h"

namespace startd::slots {

struct Move {
  std::string slot;
  CpuSet cpus;           // all that it has now
  bool crosses = false;  // to another NUMA node, for a wide job
  bool operator==(const Move&) const = default;
};

struct Grant {
  Allocation allocation;
  std::string why;
  std::vector<Move> moves;  // of other slots
};

struct Stranded {
  std::string slot;
  std::string reason;
  CpuSet lost_cpus;
};

struct Repairs {
  std::vector<Move> moves;
  std::vector<Stranded> stranded;  // have no CPU left and can get none: evict and release them
};

class SlotManager {
 public:
  explicit SlotManager(std::shared_ptr<const Layout> layout);

  const Layout& layout() const { return *layout_; }
  // Oldest first. Any change invalidates references.
  const std::vector<Allocation>& allocations() const { return allocations_; }
  // Null unless the name is that of a dynamic slot or an occupied static one.
  const Allocation* find(std::string_view name) const;
  // The configured slot of that name, or the parent of that dynamic slot. Null if there is none, as for an
  // allocation that outlived its slot's configuration.
  const SlotSpec* spec_of(std::string_view name) const;
  // Of the configured slots and the allocations, each parent before its children.
  std::vector<std::string> slot_names() const;

  // Makes a dynamic slot. A refusal has the numbers, such as "needs 8 CPUs, 3 are free".
  Result<Grant> carve(std::string_view parent, const Request& request);
  // Takes all of a static slot. Safe to repeat.
  Result<Grant> occupy(std::string_view name);
  // For local jobs: carves or occupies whichever slot fits best, but no backfill slot. On a static slot the
  // job gets only what it asked for, and the rest stays unused.
  Result<Grant> take(const Request& request);
  // The refusal that take() would give on an empty machine, if any.
  Result<> could_ever_take(const Request& request) const;
  // Removes a dynamic slot or vacates a static one. Safe to repeat.
  std::vector<Move> release(std::string_view name);
  void set_movable(std::string_view name, bool movable);
  void set_portable(std::string_view name, std::int64_t portable_mib);
  // For the grants that follow.
  void set_crossing_facts(CrossingFacts facts) { facts_ = std::move(facts); }

  // Jobs get their CPUs only if no other is free. No count changes.
  void set_neighbours(std::vector<Neighbour> neighbours) { neighbours_ = std::move(neighbours); }
  // Gives free CPUs to the movable jobs that share theirs with a neighbour.
  std::vector<Move> leave_shared_cpus();
  CpuSet held_cpus() const;

  // Puts an allocation back as it was, even if it no longer fits; what it holds is offered to nobody else.
  // Fails only if a different allocation has its name.
  Result<> restore(Allocation allocation);
  // Takes offline CPUs from the allocations, and gives others to those that are short. One that keeps some
  // CPUs and can get no more goes on with those, and is made whole by a later call.
  Repairs repair();

  Unclaimed unclaimed(const SlotSpec& slot) const;
  placement::LargestFree largest_free(const SlotSpec& slot) const;
  // The CPUs on offer that no job holds, for LEND_IDLE_CPUS.
  CpuSet idle_cpus() const;
  // The NUMA nodes that these CPUs belong to.
  CpuSet numa_nodes_of(const CpuSet& cpus) const;
  // ResourceConflict, by name, for the backfill slots that hold what primary slots now use: "Cpus,Memory".
  std::map<std::string, std::string> conflicts() const;

 private:
  Result<Grant> grant(const SlotSpec& slot, const Unclaimed& unclaimed, const Request& request);
  std::vector<placement::Holding> holdings_for(int slot_id,
                                               std::vector<placement::Holding> recycled = {}) const;
  void displace_backfill(std::vector<placement::Holding>& holdings, const CpuSet& allowed, int count) const;
  std::vector<Move> apply(const std::vector<placement::Move>& moves);
  bool is_shared(const CpuSet& cpus) const;
  std::vector<placement::Holding> with_neighbours(std::vector<placement::Holding> holdings) const;
  Result<placement::Placement> place(const std::vector<placement::Holding>& holdings,
                                     const placement::Request& request) const;
  int next_dynamic_id(int slot_id) const;
  CpuSet find_more_cpus(const Allocation& allocation, int count) const;

  std::shared_ptr<const Layout> layout_;
  placement::Placer placer_;
  std::vector<Allocation> allocations_;
  std::vector<Neighbour> neighbours_;
  CrossingFacts facts_;
  // Kept for its memory: allocating a set for each job would take longer than placing one.
  std::vector<placement::Holding> recycled_;
};

}  // namespace startd::slots
