#include "agent/guard/task_table.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>

#include "agent/guard/process.h"
#include "probes/base/files.h"

namespace startd::guard {
namespace {

constexpr double kLongestPatience = 60;

rlim_t less_an_eighth(rlim_t limit) { return limit == RLIM_INFINITY ? limit : limit - limit / 8; }

bool fork_is_refused(const Result<pid_t>& child) { return !child && child.error().code == EAGAIN; }

}  // namespace

double patience_with_full_table(std::int64_t tasks, std::int64_t table) {
  if (table <= 0 || tasks <= table / 8) return HUGE_VAL;
  return kLongestPatience * std::max(0.0, 1 - 2 * static_cast<double>(tasks) / static_cast<double>(table));
}

bool task_table_is_full(const std::vector<pid_t>& processes, uid_t user, std::int64_t table) {
  // A job may raise its limit. One that lowers it has not filled the table.
  rlim_t most = less_an_eighth(static_cast<rlim_t>(table));
  for (const pid_t pid : processes) {
    // Root in a container lacks the capability that prlimit() would need.
    if (const Result<std::string> limits = read_file(fmt::format("/proc/{}/limits", pid));
        limits && !limits->empty())
      most =
          std::max(most, static_cast<rlim_t>(keyed_number(*limits, "Max processes").value_or(RLIM_INFINITY)));
  }
  const Result<pid_t> child = fork_into(0);
  if (!child) return fork_is_refused(child);
  if (*child == 0) {
    close_all_except({});
    const rlimit limit{most, most};
    if (setrlimit(RLIMIT_NPROC, &limit) != 0 || (geteuid() == 0 && setuid(user) != 0)) _exit(0);
    const Result<pid_t> probe = fork_into(0);
    if (probe && *probe != 0) wait_for_child(*probe);
    _exit(fork_is_refused(probe) ? 1 : 0);
  }
  // The job could have stopped it.
  int status = 0;
  if (waitpid(*child, &status, WUNTRACED) == *child && WIFSTOPPED(status)) {
    kill(*child, SIGKILL);
    wait_for_child(*child);
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 1;
}

void cap_processes_of_account(std::int64_t hard_limit) {
  rlimit limit{};
  if (hard_limit <= 0 || getrlimit(RLIMIT_NPROC, &limit) != 0) return;
  limit.rlim_max = std::min(limit.rlim_max, static_cast<rlim_t>(hard_limit));
  limit.rlim_cur = std::min(less_an_eighth(limit.rlim_cur), limit.rlim_max);
  setrlimit(RLIMIT_NPROC, &limit);
}

}  // namespace startd::guard
