// Chooses which of a slot's free devices a job gets.
#pragma once

#include <span>

#include "slots/carving/allocation.h"
#include "slots/carving/request.h"
#include "slots/carving/unclaimed.h"

namespace startd::slots {

struct DeviceChoice {
  DeviceIds devices;
  CpuSet near;  // the CPUs local to them
};

// Prefers devices that no backfill job holds, that are near each other, and that have enough free CPUs near
// them. The request must fit the unclaimed.
DeviceChoice choose_devices(const Inventory& inventory, const Unclaimed& unclaimed, const Request& request,
                            std::span<const Allocation> allocations, const placement::Placer& placer);

}  // namespace startd::slots
