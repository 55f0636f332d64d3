// A seccomp filter that hands a job's sched_setaffinity() calls to its supervisor, and for a pool job its
// large fallocate() calls too; see call_listener.h.
#pragma once

#include <cstdint>
#include <string>

#include "probes/base/fd.h"
#include "probes/base/result.h"

namespace startd::guard {

// For this process and all that it starts. Returns the descriptor on which the calls arrive. Without
// CAP_SYS_ADMIN the kernel demands no_new_privs, after which setuid programs gain no privileges.
Result<Fd> filter_calls(bool may_disable_setuid, bool with_allocations);

// A pool job's filter, for a container's first process to install.
std::string call_filter_code();

// Whether this process is itself under such a filter.
bool affinity_calls_are_filtered();

// The only other call that arrives is seccomp(), when it asks for a listener.
bool is_affinity_call(std::uint32_t abi, int number);
bool is_allocation_call(std::uint32_t abi, int number);

}  // namespace startd::guard
