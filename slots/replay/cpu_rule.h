// Who chooses the CPUs of a replayed job that has been given a slot.
#pragma once

#include <memory>
#include <vector>

#include "slots/replay/history.h"

namespace startd::replay {

// A job's CPUs from now on.
struct Seating {
  std::size_t job = 0;
  CpuSet cpus;
  bool crosses = false;
};

class CpuRule {
 public:
  virtual ~CpuRule() = default;

  // The job's own comes first, and then those of the jobs that move.
  virtual Result<std::vector<Seating>> start(std::size_t index, const Job& job, const slots::SlotSpec& slot,
                                             std::int64_t now) = 0;
  // The jobs that move.
  virtual std::vector<Seating> stop(std::size_t index) = 0;
};

// The daemon's own slot manager.
std::unique_ptr<CpuRule> agent_rule(std::shared_ptr<const slots::Layout> layout);
// condor_startd with ASSIGN_CPU_AFFINITY: the least used CPU numbers, the lowest first. Where it counts
// cores, it knows only as many numbers as there are cores, and gives a job one thread for each.
std::unique_ptr<CpuRule> htcondor_rule(const slots::Layout& layout);

}  // namespace startd::replay
