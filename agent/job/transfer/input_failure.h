// Whether input that cannot arrive is the job's doing. Pure.
//
// A job that is given back comes again, so `node_fault` is only for what the job cannot have caused.
#pragma once

#include <cstdint>

#include "agent/job/transfer/worker_task.h"

namespace startd::job {

struct DiskNeed {
  std::int64_t input_bytes = 0;
  std::int64_t requested_bytes = 0;  // request_disk
  std::int64_t disk_bytes = 0;       // of the whole file system; 0 if unknown
};

// For a write to the sandbox that failed.
TransferFailure write_failure(const Error& error, const DiskNeed& need);

}  // namespace startd::job
