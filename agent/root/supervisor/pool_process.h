// The last steps of a supervisor's children, from root to the job's user.
#pragma once

#include "agent/guard/guarded_job.h"
#include "agent/root/supervisor/sandbox.h"

namespace startd::root {

// When the machine runs out of memory, a job goes before any service does. HTCondor uses the same value.
inline constexpr int kJobOomScore = 800;

struct PoolUser {
  Account account;
  bool no_new_privileges = false;
  bool own_ipc = false;            // a namespace, which ends with the last process that it was made for
  bool sees_other_owners = false;  // it shares its account, and its supervisor has no PID namespace
  bool is_fenced = false;          // wherever it has no PID namespace
};

// Returns in a grandchild that has a PID namespace and a /proc of its own. The two above it only wait.
Result<> hide_other_processes();
Result<> leave_supervisor(const PoolUser& user, int oom_score);

// In the syntax of the attribute Environment. As in HTCondor, the job starts even if this fails.
void record_environment(const std::string& path, const guard::Environment& environment);

// Returns only if the job cannot start.
guard::StartFailure exec_pool_job(const guard::JobSpec& spec, const guard::Environment& more_variables,
                                  const PoolUser& user, const std::string& sandbox);

}  // namespace startd::root
