// What is free, derived from the layout and the allocations.
//
// Primary slots take no notice of backfill jobs; backfill slots offer only what no job of either kind holds.
// An allocation counts against the whole machine as well as its slot, since it may be older than the layout.
#pragma once

#include <span>
#include <vector>

#include "slots/carving/allocation.h"
#include "slots/sizing/layout.h"

namespace startd::slots {

// What a static or partitionable slot can give now.
struct Unclaimed {
  Resources resources;
  DeviceIds devices;
  CpuSet allowed;  // where to place the job; includes CPUs that are held
};

// A snapshot. Refers to its arguments.
class Tally {
 public:
  Tally(const Layout& layout, const placement::Placer& placer, std::span<const Allocation> allocations);

  // Whether a job holds the slot as a static one.
  bool is_occupied(const SlotSpec& slot) const { return occupied_[slot.id - 1]; }
  Unclaimed unclaimed(const SlotSpec& slot) const;

 private:
  struct Held {
    Resources resources;
    DeviceIds devices;
    CpuSet cpus;

    void add(const Allocation& allocation);
  };

  CpuSet spare_cpus() const;

  const Layout& layout_;
  const placement::Placer& placer_;
  std::span<const Allocation> allocations_;
  std::vector<bool> occupied_;
  Held primary_;
  Held all_;
};

}  // namespace startd::slots
