// What the agent runs inside of: a container, or the job of another batch system. Either may end with it.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace startd::probes {

// The name of the batch system whose job we are, such as "Slurm", or empty. Probed once.
std::string_view enclosing_batch_system();
// From the NAME=value entries of an environment, and the text of /proc/self/cgroup.
std::string_view batch_system_of(const std::vector<std::string_view>& environment, std::string_view cgroups);

// Whether we have a PID or cgroup namespace other than the machine's. `root` is put before every path.
bool is_in_container(const std::string& root = "");

// Whether a container's first process is `pid`, or only waits for it and passes SIGTERM on to it. Ask when it
// matters: a script sets its trap after it has started us.
bool container_ends_with(pid_t pid, const std::string& root = "");

// Why jobs would be killed once the process `pid` has exited. Nothing if they can outlive it.
std::optional<std::string> why_jobs_end_with(pid_t pid);

}  // namespace startd::probes
