// A seccomp filter that makes sched_setaffinity() succeed without effect.
//
// A program that binds its threads dies if it names a CPU that it has lost. Under this filter it cannot.
#pragma once

#include "probes/base/result.h"

namespace startd::guard {

// For this process and all that it starts. Without CAP_SYS_ADMIN the kernel demands no_new_privs, after
// which setuid programs gain no privileges.
Result<> ignore_affinity_calls();

// Whether this process is itself under such a filter, and so can pin nothing.
bool affinity_calls_are_ignored();

}  // namespace startd::guard
