// Reads /proc/cpuinfo as x86, Arm and POWER kernels write it, and hwloc's copy of the same facts. Private to
// the probes.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "probes/base/result.h"
#include "probes/cpu/processor.h"

namespace startd::probes {

struct Cpuinfo {
  // Of cores that differ, the newest design, with the features that all of them have.
  Processor processor;
  Topology topology;
};

Result<Cpuinfo> parse_cpuinfo(std::string_view text);

// From HwlocReading::notes, which name no features.
Processor processor_of_notes(const std::map<std::string, std::string>& notes);

}  // namespace startd::probes
