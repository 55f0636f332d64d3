// The resource GPUs, and the machine's GPUs behind it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "probes/base/result.h"
#include "slots/settings/settings.h"
#include "slots/sizing/resources.h"

namespace startd::slots {

// Offers those of Inventory::gpus that condor_gpu_discovery would list with the resource's options.
Result<> add_detected_gpus(Inventory& inventory, const config::MachineResource& knobs);
// Finds the GPUs that a knob or a script named among Inventory::gpus, where they can be recognised.
void recognise_gpus(Inventory& inventory);

// Takes up the faults of a later look at the machine. A GPU that is gone gets `problem`, if there is one.
void update_gpu_faults(Inventory& inventory, const std::vector<probes::Gpu>& now, const std::string& problem);
// Takes back the faults that only say that a job has filled the memory of one of these. False if there is
// none.
bool excuse_busy_gpus(Inventory& inventory, const DeviceIds& held);

// Gives GPUs that were assigned under another form of id the ids that they have now.
void rename_held_gpus(const Inventory& inventory, DeviceIds& held);

// Each once. Empty unless all are recognised.
std::vector<const probes::Gpu*> gpus_behind(const Inventory& inventory, const DeviceIds& assigned);
// Of those that can be measured and have no fault.
std::vector<std::string> gpu_handles(const Inventory& inventory, const DeviceIds& assigned);
// The device nodes of all other GPUs. None for a job whose own GPUs are not known, which might lose them.
std::vector<std::uint64_t> foreign_gpu_nodes(const Inventory& inventory, const Resources& amounts,
                                             const DeviceIds& assigned);
// What a container needs in /dev for these GPUs. Some may not exist.
std::vector<std::string> gpu_node_paths(const Inventory& inventory, const DeviceIds& assigned);

}  // namespace startd::slots
