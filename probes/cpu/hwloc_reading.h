// What hwloc tells of a machine, as plain values. Private to the probes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "probes/base/result.h"
#include "probes/machine.h"

namespace startd::probes {

inline constexpr std::size_t kMaxDescriptionBytes = std::size_t{32} << 20;
inline constexpr int kMaxDescribedThreads = 8192;  // the most that Linux can be built for

struct HwlocReading {
  Topology topology;
  std::vector<Gpu> gpus;
  // hwloc's notes on the machine and its first processor, such as "Architecture" and "CPUVendor".
  std::map<std::string, std::string> notes;
};

// The online CPUs and the memory of the agent's cpuset. Has no GPUs.
Result<HwlocReading> read_host_with_hwloc();

// `description` is a synthetic description, or the path of a file that holds one or holds XML.
Result<HwlocReading> read_description_with_hwloc(const std::string& description);

}  // namespace startd::probes
