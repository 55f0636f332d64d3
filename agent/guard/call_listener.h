// Answers the sched_setaffinity() calls of a job under the affinity filter.
//
// A call that names CPUs of this machine succeeds, and binds the thread within the slot. One that names none
// fails with EINVAL. The caller waits for the answer, so the owner of this must live as long as the job.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <utility>

#include "probes/base/fd.h"
#include "probes/base/time_limit.h"
#include "probes/cpu/cpu_set.h"

struct seccomp_notif;

namespace startd::guard {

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

 private:
  // The call's errno or 0, or nothing if the kernel should carry it out.
  std::optional<int> bind(const seccomp_notif& call, const std::optional<CpuSet>& slot,
                          const Translate& translate);
  void reply(const seccomp_notif& call, std::optional<int> error) const;
  void step_aside(const seccomp_notif& call);

  Fd listener_;
  CpuSet machine_cpus_;  // read at the first call
  OneCallAtATime mask_reads_;
};

}  // namespace startd::guard
