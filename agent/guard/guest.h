// What a supervisor tells a process that it starts inside a running job.
#pragma once

#include <string_view>

namespace startd::guard {

// In its environment: the id of the job's main process.
inline constexpr const char* kJobPidVariable = "_CONDOR_JOB_PIDS";
// Where the job's account cannot log in, a second name for it that can.
inline constexpr std::string_view kLoginAlias = "startd-job";

}  // namespace startd::guard
