// One task, carried out in a job's sandbox by a worker that runs as the job's user.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/daemon/claims/supervision.h"
#include "agent/job/transfer/worker_task.h"
#include "agent/loop/async_channel.h"

namespace startd::daemon {

class WorkerCall {
 public:
  // Called once, from the loop, and may destroy the call. A worker that dies reports `try_again`.
  using Done = std::function<void(job::WorkerReport)>;

  // Progress is logged under `label`. Destroying the call ends the worker.
  WorkerCall(loop::EventLoop& loop, Supervision& supervision, const job::WorkerTask& task,
             const std::optional<guard::Guard>& guard, std::string label, Done done);

  const job::WorkerProgress& progress() const { return progress_; }
  loop::Clock::time_point began() const { return began_; }

 private:
  void on_message(const Fields& fields);
  void log_progress();
  void give_up(const Error& why);
  void complete(job::WorkerReport report);

  std::string label_;
  Done done_;
  loop::Clock::time_point began_ = loop::Clock::now();
  job::WorkerProgress progress_;
  loop::Timer progress_due_;
  std::unique_ptr<loop::AsyncChannel> channel_;
  loop::Timer failed_to_start_;
};

}  // namespace startd::daemon
