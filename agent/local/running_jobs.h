// The jobs that this user's `agent run` commands hold without a daemon.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "probes/cpu/cpu_set.h"
#include "slots/carving/allocation.h"

namespace startd::local {

struct RunningJob {
  std::string name;  // of its slot, such as "slot1_2"
  std::vector<std::string> command;
  pid_t pid = 0;  // of its `agent run`
  CpuSet cpus;
  std::vector<std::string> gpus;
  slots::Allocation slot;
};

// In the order they started. `run_folder` is RUN, if that knob is set. Creates and changes nothing.
Result<std::vector<RunningJob>> running_jobs(const std::optional<std::string>& run_folder);

}  // namespace startd::local
