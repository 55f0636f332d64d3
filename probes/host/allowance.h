// The part of this host that the agent was given, by a container, systemd, taskset or another batch system.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "probes/machine.h"

namespace startd::probes {

// What is absent is unlimited. A cgroup's limit is the tightest of its own and its ancestors', in v1 or v2.
struct Allowance {
  std::optional<CpuSet> cpus;
  std::optional<CpuSet> memory_nodes;
  CpuSet isolated_cpus;
  std::optional<double> cpu_quota;
  std::optional<std::int64_t> memory_bytes;
  std::optional<std::int64_t> swap_bytes;
};

// `root` is put before every path. A file that cannot be read sets no limit.
Allowance read_allowance(const std::string& root = "");

// Cuts the machine down to the allowance. Isolated CPUs stay only where there is no other: whoever starts the
// agent on them means it to use them.
void apply_allowance(const Allowance& allowance, Machine& machine);

}  // namespace startd::probes
