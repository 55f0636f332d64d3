// The last steps of a supervisor's children, from root to the job's user.
#pragma once

#include "agent/guard/guarded_job.h"
#include "agent/root/supervisor/sandbox.h"

namespace startd::root {

struct PoolUser {
  Account account;
  bool no_new_privileges = false;
  bool own_ipc = false;  // a namespace, which ends with the last process that it was made for
};

Result<> leave_supervisor(const PoolUser& user, int oom_score);

// Returns only if the job cannot start.
guard::StartFailure exec_pool_job(const guard::JobSpec& spec, const guard::Environment& more_variables,
                                  const PoolUser& user, const std::string& sandbox);

}  // namespace startd::root
