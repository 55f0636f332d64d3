// The input of `agent plan`: `start NAME CPUS [memory=SIZE] [gpus=N]` and `stop NAME`.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "probes/base/result.h"
#include "slots/sizing/resources.h"

namespace startd::slots {

inline constexpr std::size_t kMaxPlanLineBytes = 4096;

struct PlanLine {
  bool starts = false;
  std::string job;
  Resources amounts;
};

// Nothing for a line that is blank or holds only a comment.
Result<std::optional<PlanLine>> parse_plan_line(std::string_view line);

}  // namespace startd::slots
