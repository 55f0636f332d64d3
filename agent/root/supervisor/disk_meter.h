// Measures one job's sandbox for its supervisor, a little at a time, and ends the job at its limit.
#pragma once

#include <cmath>
#include <optional>

#include "agent/guard/tree_walk.h"
#include "agent/root/supervisor/execution_context.h"

namespace startd::root {

class DiskMeter {
 public:
  // `job` is empty until it starts.
  DiskMeter(ExecutionContext& context, std::optional<guard::GuardedJob>& job, guard::JobStatus& status)
      : context_(context), job_(job), status_(status) {}

  // Unless the last measurement is recent.
  void refresh();
  // For the disk guard: at once, and with the files that the job has deleted but holds open, or keeps in
  // closed folders. The cache gives way first.
  void survey(std::int64_t number, std::int64_t keep_free_bytes);
  // Before the job's end is recorded.
  void job_ended();
  // Empties the sandbox as soon as the job's processes are gone.
  void discard();
  void stop() { walk_.reset(); }

  // True if the status has changed.
  bool advance();
  bool is_measuring() const { return walk_.has_value(); }
  double deadline() const { return walk_ ? 0 : limit_check_; }

 private:
  void measure();
  void conclude(std::int64_t apparent_bytes, guard::Room taken, std::int64_t files);
  void hold_still(bool still);
  bool is_past_limit();
  void check_limit();
  bool job_is_alive() const { return job_ && !job_->over(); }

  ExecutionContext& context_;
  std::optional<guard::GuardedJob>& job_;
  guard::JobStatus& status_;
  std::optional<guard::TreeWalk> walk_;
  std::optional<std::int64_t> owed_survey_;
  double walk_began_ = 0;
  double next_walk_ = 0;
  double limit_check_ = HUGE_VAL;
  bool changed_ = false;
  bool has_paused_job_ = false;
  enum class Content { kept, doomed, discarded } content_ = Content::kept;
};

}  // namespace startd::root
