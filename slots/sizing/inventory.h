// Makes custom resources from a knob, an inventory script's output, or a list of devices.
#pragma once

#include <string_view>
#include <vector>

#include "probes/base/result.h"
#include "slots/settings/settings.h"
#include "slots/sizing/resources.h"

namespace startd::slots {

inline constexpr std::size_t kMaxDevices = 1024;  // of one resource

// From MACHINE_RESOURCE_<name>: a count, or a list of device names.
Result<> add_listed_resource(Inventory& inventory, const config::MachineResource& knobs);

// From the ad that an inventory script printed: Detected<name>, Offline<name>, a nested ad of properties for
// each device and one named Common. Its other attributes are published as they are.
Result<> add_scripted_resource(Inventory& inventory, const config::MachineResource& knobs,
                               classad::Ad output);

Result<> add_named_resource(Inventory& inventory, const config::MachineResource& knobs,
                            std::vector<Device> devices);

// "GPU-0a1b" as part of an attribute's name: "GPU_0a1b".
std::string as_attribute_name(std::string_view id);

}  // namespace startd::slots
