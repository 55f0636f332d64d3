// Moves a running job's memory to another NUMA node.
//
// Neither of the kernel's one-step means will do. A narrow cpuset.mems kills a job while another node has
// room. migrate_pages() blocks the job's own mmap() until it is done, and as root it also takes the libraries
// that other jobs use. So a process of its own names the job's pages to move_pages(), a few at a time.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "probes/base/result.h"

namespace startd::guard {

// False where a container's system call filter, or the kernel, refuses.
bool can_migrate_pages_of(pid_t process);

// Returns the child that does it, whose exit code is 0 or an errno. What the node has no room for stays.
Result<pid_t> start_page_migration(const std::vector<pid_t>& processes, int node);

// Rounds up: to 128 MiB, or by at most a quarter. A growing job thus causes few reports.
std::int64_t coarse_mib(std::int64_t bytes);

}  // namespace startd::guard
