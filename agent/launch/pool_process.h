// The last steps of the two children of a supervisor, from root to the job's user.
#pragma once

#include "agent/launch/guarded_job.h"
#include "agent/launch/sandbox.h"

namespace startd::launch {

// Returns only if the job cannot start.
StartFailure exec_pool_job(const JobSpec& spec, const Environment& more_variables, const Account& account,
                           const std::string& sandbox, const LaunchPolicy& policy);

[[noreturn]] void run_worker_process(const Worker& worker, Fd socket, const Account& account,
                                     const std::string& sandbox, const LaunchPolicy& policy);

}  // namespace startd::launch
