// The supervisor's child that takes a job into its container, and stays until it has ended.
//
// It has the keeper's user and is outside the job's cgroup, so that a pull counts against no limit of the
// job's, and the job cannot reach what is kept for others. guarded_job.h lists what it reports.
#pragma once

#include "agent/root/container/runtime.h"

namespace startd::root {

// Returns only if the job cannot start, or its container was lost.
guard::StartFailure drive_container(const ContainerJob& job, Channel& supervisor);

}  // namespace startd::root
