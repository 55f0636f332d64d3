// The process that reads and writes a job's sandbox for the daemon.
#pragma once

#include "probes/base/fd.h"

namespace startd::job {

// Serves one WorkerTask from the Channel on `socket` and returns an exit status: 0 if the report was sent.
//
// Call it in a process of its own, as the job's user; it enters the sandbox itself. If the other end
// of the channel closes meanwhile, any plugin is killed and SIGIO ends the process.
int run_worker(Fd socket);

}  // namespace startd::job
