// Reads a few bytes of a job's memory, without letting the job decide how long that takes.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "probes/base/time_limit.h"

namespace startd::guard {

// Fails with EFAULT if the job has no such memory, and with ETIMEDOUT if its pages do not come, as when the
// job itself serves them through FUSE. So do later reads, until they have come.
Result<std::string> read_job_memory(OneCallAtATime& reads, pid_t thread, std::uint64_t address,
                                    std::size_t size);

}  // namespace startd::guard
