// Why a slot has the CPUs that it has, and where its job has been.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "probes/base/fields.h"
#include "probes/cpu/cpu_set.h"
#include "slots/classad/ad.h"
#include "slots/policy/moment.h"

namespace startd::daemon {

class CpuStory {
 public:
  struct Step {
    policy::Seconds at = 0;  // wall time
    CpuSet cpus;
    std::string why;
  };

  static constexpr auto kFields = [](auto& story, auto& field) {
    field("cpu_moves", story.moves_);
    field.nested("cpu_step", story.steps_, [](auto& step, auto& part) {
      part("at", step.at);
      part("cpus", step.cpus);
      part("why", step.why);
    });
  };

  void begin(Step choice);
  void note_move(Step move);
  // The next job on the claim starts where the last one was.
  void begin_job();
  // CpuChoice and, after a move, FirstCpuList, NumCpuMoves and the last few as CpuMoves.
  void describe(classad::Ad& ad) const;

 private:
  std::vector<Step> steps_;  // the first is no move; empty for a claim of release 0.1.0
  std::int64_t moves_ = 0;
};

}  // namespace startd::daemon
