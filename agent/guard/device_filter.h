// Keeps the processes in and below a cgroup from opening or making some character devices, given as dev_t.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "probes/base/result.h"

namespace startd::guard {

// `folder` is a new group of the devices controller.
Result<> deny_devices_v1(const std::string& folder, std::span<const std::uint64_t> devices);
// The filters of the groups above still hold, and none below can overrule this one. It ends with the group.
Result<> deny_devices_v2(const std::string& folder, std::span<const std::uint64_t> devices);

}  // namespace startd::guard
