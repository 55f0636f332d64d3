// The groups of attributes that AdBuilder puts together. docs/user/attributes.md lists them.
#pragma once

#include "probes/machine.h"
#include "slots/ads/slot_ad.h"
#include "slots/classad/ad.h"

namespace startd::slots {

// The processor and the machine's shape.
classad::Ad hardware_attributes(const probes::Machine& machine);

// What no reading, slot or job changes.
classad::Ad machine_attributes(const probes::Machine& machine, const config::Settings& settings,
                               const Layout& layout, const Abilities& abilities);

// What the configuration says about one slot: policy, weight, limits and STARTD_ATTRS.
classad::Ad configured_attributes(const config::SlotSettings& settings, const Inventory& inventory);

struct Holdings {
  const Resources& resources;
  const DeviceIds& devices;
};

// Cpus, TotalSlotCpus and so on, and the devices with their properties.
void add_resource_attributes(classad::Ad& ad, const Inventory& inventory, const Holdings& total,
                             const Holdings& available);

}  // namespace startd::slots
