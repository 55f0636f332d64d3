// The variables that tell a job its size. An environment is a list of NAME=value.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "probes/cpu/cpu_set.h"

namespace startd::guard {

using Environment = std::vector<std::string>;

void set_variable(Environment& environment, std::string_view name, std::string_view value);

// Each of `more` replaces a variable of the same name.
Environment with_variables(Environment environment, const Environment& more);

// Adds those of `defaults` whose names are not set.
void add_missing(Environment& environment, const Environment& defaults);

// What Open MPI and MKL need to use a slot of this many `Cpus` on these hardware threads: both count cores.
Environment parallel_runtime_defaults(int cpu_count, const CpuSet& cpus);

// Sets AGENT_CPUS, AGENT_CPU_LIST, and each of `thread_variables` (STARTER_NUM_THREADS_ENV_VARS) to the
// count. With `keep_existing`, a thread variable that the job has set itself stays, as in HTCondor.
void set_cpu_variables(Environment& environment, const std::vector<std::string>& thread_variables,
                       int cpu_count, const CpuSet& cpus, bool keep_existing);

}  // namespace startd::guard
