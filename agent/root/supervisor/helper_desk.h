// Starts the helpers of one job for its supervisor: hooks, guests and the writers of credentials.
#pragma once

#include <optional>

#include "agent/root/supervisor/execution_context.h"
#include "agent/root/supervisor/helper_process.h"

namespace startd::root {

class HelperDesk {
 public:
  // `job` is empty until it starts.
  HelperDesk(const SupervisorSetup& setup, ExecutionContext& context, std::optional<guard::GuardedJob>& job,
             guard::JobStatus& status)
      : setup_(setup), context_(context), job_(job), status_(status) {}

  // If none can start, its socket closes. The last helper runs only once: who asks again is told of its end.
  void start(Fd socket, bool is_guest, bool is_last);
  void child_ended(pid_t pid);
  // These two once the job has no process left.
  void start_postponed();
  void clear_after_guests();

  bool has_started_any() const { return has_started_any_; }

 private:
  Host expect_guest(const Sandbox& sandbox);
  void answer_for_last_helper();

  const SupervisorSetup& setup_;
  ExecutionContext& context_;
  std::optional<guard::GuardedJob>& job_;
  guard::JobStatus& status_;
  bool has_started_any_ = false;
  bool had_guests_ = false;
  std::optional<pid_t> last_helper_;  // 0 once it has ended
  std::optional<Channel> awaits_last_helper_;
  Fd postponed_last_helper_;
};

}  // namespace startd::root
