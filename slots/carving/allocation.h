// What one job or claim holds: a dynamic slot, or an occupied static slot. A plain value that can be stored.
#pragma once

#include <string>

#include "probes/base/fields.h"
#include "probes/base/result.h"
#include "probes/cpu/cpu_set.h"
#include "slots/sizing/resources.h"

namespace startd::slots {

struct Allocation {
  std::string name;    // "slot1_3", or "slot2" for a static slot
  int slot_id = 0;     // SlotID
  int dynamic_id = 0;  // DSlotId; 0 for a static slot
  int type_id = 0;
  bool backfill = false;
  Resources resources;
  DeviceIds devices;
  CpuSet cpus;  // hardware threads
  bool movable = false;
  int missing_cpus = 0;  // went offline and could not be replaced yet
  // The most memory that the job has used; 0 if that cannot follow it to another NUMA node.
  std::int64_t portable_mib = 0;
  std::int64_t rests_until = 0;  // after a crossing, on the clock of CrossingFacts

  bool is_dynamic() const { return dynamic_id != 0; }
  Fields to_fields() const;
  static Result<Allocation> from_fields(const Fields& fields);
  bool operator==(const Allocation&) const = default;
};

}  // namespace startd::slots
