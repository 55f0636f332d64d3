// Answers the calls of a job under the filter of call_filter.h.
//
// A sched_setaffinity() that names CPUs of this machine succeeds, and binds the thread within the slot. One
// that names none fails with EINVAL. A fallocate() is left to the owner of this. The caller waits for the
// answer, so that owner must live as long as the job.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "probes/base/fd.h"
#include "probes/base/time_limit.h"
#include "probes/cpu/cpu_set.h"

struct seccomp_notif;

namespace startd::guard {

struct AllocationCall {
  pid_t thread = 0;
  int fd = -1;  // the thread's
  std::int64_t offset = 0;
  std::int64_t length = 0;

  bool operator==(const AllocationCall&) const = default;
};

class CallListener {
 public:
  // The part of `slot` for a thread that names these CPUs.
  using Translate = std::function<CpuSet(const CpuSet& named, const CpuSet& slot)>;

  explicit CallListener(Fd listener) : listener_(std::move(listener)) {}

  // -1 once there is nothing more to answer.
  int fd() const { return listener_.get(); }

  // Answers the next call, if one waits. Without `slot`, the job has a cpuset, and the kernel is asked.
  // Fails if that was the last answer, because the job has asked for a listener of its own.
  Result<> answer(const std::optional<CpuSet>& slot, const Translate& translate);

  // The oldest that waits.
  std::optional<AllocationCall> waiting_allocation() const;
  // Fails that one with `error`, or has the kernel carry it out.
  void answer_allocation(std::optional<int> error);

 private:
  struct WaitingAllocation {
    std::uint64_t id;
    AllocationCall call;
  };

  void hold_allocation(const seccomp_notif& call);
  // The call's errno or 0, or nothing if the kernel should carry it out.
  std::optional<int> bind(const seccomp_notif& call, const std::optional<CpuSet>& slot,
                          const Translate& translate);
  void reply(std::uint64_t call, std::optional<int> error) const;
  void step_aside(const seccomp_notif& call);

  Fd listener_;
  CpuSet machine_cpus_;  // read at the first call
  OneCallAtATime mask_reads_;
  std::vector<WaitingAllocation> allocations_;
};

}  // namespace startd::guard
