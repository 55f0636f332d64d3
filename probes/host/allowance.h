// The part of this host that the agent was given, by a container, systemd, taskset or another batch system.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/machine.h"

namespace startd::probes {

// What is absent is unlimited. A cgroup's limit is the tightest of its own and its ancestors', in v1 or v2.
struct Allowance {
  std::optional<CpuSet> cpus;
  std::optional<CpuSet> cpuset;  // what `cpus` would be without an affinity mask
  std::optional<CpuSet> memory_nodes;
  CpuSet isolated_cpus;
  std::optional<double> cpu_quota;
  std::optional<std::int64_t> memory_bytes;
  std::optional<std::int64_t> swap_bytes;
  bool is_enclosed = false;  // in a container or a batch job, whose memory has to hold the agent too

  bool operator==(const Allowance&) const = default;
};

// `root` is put before every path. A file that cannot be read sets no limit.
Allowance read_allowance(const std::string& root = "");

// This process's, within starting_affinity().
Allowance read_own_allowance();
// The mask that the agent was started with, if that was narrower than its cpuset. Before Linux 6.2, the
// kernel forgets a mask whenever a cpuset changes around the process. Probed once.
const std::optional<CpuSet>& starting_affinity();

// How much the kernel lets all jobs have together. 0 is unknown, or more than memory can hold.
struct TableSizes {
  std::int64_t account_tasks = 0;  // processes and threads, by the machine's limits and the hard RLIMIT_NPROC
  std::int64_t tasks = 0;          // the same within our cgroups
  std::int64_t soft_tasks = 0;     // and for jobs that do not raise their RLIMIT_NPROC
  std::int64_t open_files = 0;
};
TableSizes read_table_sizes(const std::string& root = "");

// All of the machine's, ours or not.
CpuSet online_cpus();
// The kills by the kernel for lack of memory so far: in our cgroup if that tells, else on the machine.
std::int64_t count_oom_kills();

// Cuts the machine down to the allowance. Isolated CPUs stay only where there is no other: whoever starts the
// agent on them means it to use them. An enclosed agent keeps back some of a memory limit for itself.
void apply_allowance(const Allowance& allowance, Machine& machine);

struct OwnGroup {
  std::string mount;
  std::string path;  // below the mount; empty for its top
};

// A process's group in each mount that shows it, of a v1 controller, or of v2 if `controller` is empty. Takes
// its `mountinfo` and `cgroup` files.
std::vector<OwnGroup> find_own_groups(std::string_view mounts, std::string_view memberships,
                                      std::string_view controller);

// mountinfo writes a space as \040.
std::string unescape_mount_path(std::string_view text);

}  // namespace startd::probes
