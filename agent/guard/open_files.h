// What a job holds of the machine through open files.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "agent/guard/disk_terms.h"

namespace startd::guard {

// The files of that file system which have no name left, but which these processes have open or mapped.
Room deleted_files_of(const std::vector<pid_t>& processes, dev_t device);

// Whether over half of the kernel's table of open files is taken.
bool open_files_run_short();
std::int64_t count_descriptors(const std::vector<pid_t>& processes);

}  // namespace startd::guard
