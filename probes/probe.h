// Reads this host, or a description of another machine, into a Machine.
//
// For this host, only what the agent was given appears: its affinity, cpuset, CPU quota and memory limit,
// less offline and isolated CPUs. A described machine gets nothing of this host's CPUs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "probes/base/result.h"
#include "probes/machine.h"

namespace startd::probes {

// With none of these, this host. The shape comes from the first that is given; the identity comes from
// `cpuid`, else `cpuinfo`, else `topology`.
struct MachineSource {
  std::optional<std::string> topology;  // the path of an hwloc XML file, or a synthetic description
  std::optional<std::string> cpuid;     // the path of a raw dump, as libcpuid or AIDA64 writes it
  std::optional<std::string> cpuinfo;   // the path of a copy of /proc/cpuinfo
};

// Takes a few milliseconds and waits on nothing outside the machine. Does not look for this host's GPUs.
// Call it again after CPU hotplug (see hotplug.h).
Result<Machine> probe_machine(const MachineSource& source = {});

// The same for this host, in two steps. The first is quick, and reads all but the processors and the limits.
Machine probe_system();
Result<Machine> probe_hardware(Machine system);

// Only the shape of a described machine: the path of an hwloc XML file, or a synthetic description.
Result<Topology> load_topology(const std::string& description);

}  // namespace startd::probes
