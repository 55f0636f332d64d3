// JOB_RENICE_INCREMENT, and a job's coresize and stack_size.
#include <algorithm>

#include "agent/job/features/feature.h"

namespace startd::job::features {
namespace {

struct LimitSettings {
  config::OptionalExpr niceness;  // MY is the job
};

constexpr config::Knob kLimitKnobs[] = {
    {"JOB_RENICE_INCREMENT",
     {config::KnobType::Syntax::expression},
     "0",
     config::added_field<LimitSettings, &LimitSettings::niceness>,
     "Added to the job's niceness."},
};

Support probe_limits(const FeatureHost& host) {
  return {[increment = host.node.settings.added.get<LimitSettings>().niceness](const JobFacts& facts,
                                                                               JobPlan& plan) -> Result<> {
    if (increment) {
      const std::int64_t nice = classad::evaluate(*increment, &facts.job, &facts.slot).integer().value_or(0);
      plan.spec.nice = static_cast<int>(std::clamp<std::int64_t>(nice, 0, 19));
    }
    plan.spec.core_limit_bytes = std::max(facts.job.integer("CoreSize").value_or(0), guard::kNoLimit);
    // Programs that run under HTCondor count on a stack without a limit.
    const std::int64_t stack = facts.job.integer("StackSize").value_or(0);
    plan.spec.stack_limit_bytes = stack > 0 ? stack : guard::kNoLimit;
    return {};
  }};
}

}  // namespace

Feature limits() { return {"resource limits", probe_limits, kLimitKnobs}; }

}  // namespace startd::job::features
