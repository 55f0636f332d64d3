// The processes and threads that all jobs can have together. One job may have most, while there is room.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace startd::guard {

// How long the table may stay full before a job with that many is ended. The largest goes first, which
// relieves the others. Infinite for a job that is too small to be the cause.
double patience_with_full_table(std::int64_t tasks, std::int64_t table);

// Tries whether the job with these processes could fork, whichever limit stands in the way.
bool task_table_is_full(const std::vector<pid_t>& processes, uid_t user, std::int64_t table);

// For a job: keeps an eighth of both RLIMIT_NPROC for an agent of the same account.
void cap_processes_of_account(std::int64_t hard_limit);

}  // namespace startd::guard
