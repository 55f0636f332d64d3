// Has a job's large fallocate() calls wait, one after another, until the daemon's disk guard grants the room.
#pragma once

#include <cmath>
#include <optional>

#include "agent/root/supervisor/execution_context.h"

namespace startd::root {

class AllocationDesk {
 public:
  // `job` is empty until it starts.
  AllocationDesk(const ExecutionContext& context, std::optional<guard::GuardedJob>& job,
                 guard::DiskWish& wish)
      : context_(context), job_(job), wish_(wish) {}

  void grant(std::int64_t number);
  // True if the wish has changed.
  bool advance(bool has_daemon);
  double deadline() const { return deadline_; }

 private:
  // False if its oldest call has to wait.
  bool serve(guard::CallListener& listener, const guard::AllocationCall& call);
  std::int64_t bytes_taken_by(const guard::AllocationCall& call, std::uint64_t device) const;

  const ExecutionContext& context_;
  std::optional<guard::GuardedJob>& job_;
  guard::DiskWish& wish_;
  std::optional<guard::AllocationCall> asked_;
  double deadline_ = HUGE_VAL;       // 0 once it is granted
  bool has_waited_in_vain_ = false;  // for a daemon that is still away
};

}  // namespace startd::root
