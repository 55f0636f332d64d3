// A loaded hwloc topology, and the parts of a Machine that are read from one. Private to the probes.
#pragma once

#include <hwloc.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"
#include "probes/machine.h"

namespace startd::probes {

using HwlocTopology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

// None of these heeds the HWLOC_... variables of the caller's environment or loads a plugin.
Result<HwlocTopology> hwloc_from_host();
Result<HwlocTopology> hwloc_from_xml(const std::string& xml);
Result<HwlocTopology> hwloc_from_synthetic(const std::string& description);

// Members past CpuSet::kMaxCpus are dropped.
CpuSet to_cpu_set(hwloc_const_bitmap_t bitmap);
std::optional<std::string> info_of(hwloc_obj_t object, const char* name);

// The threads of each kind of core, fastest first. Empty if hwloc knows no kinds.
std::vector<CpuSet> core_kinds_of(hwloc_topology_t hwloc);

// Each GPU once, however many of hwloc's back ends list it.
std::vector<Gpu> gpus_of(hwloc_topology_t hwloc);

}  // namespace startd::probes
