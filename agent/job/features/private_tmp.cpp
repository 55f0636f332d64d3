// MOUNT_UNDER_SCRATCH: folders such as /tmp that each job gets its own of, inside its sandbox.
#include <algorithm>

#include "agent/job/features/feature.h"
#include "probes/base/paths.h"

namespace startd::job::features {
namespace {

Support probe_private_tmp(const FeatureHost& host) {
  const config::OptionalExpr& folders = host.node.settings.jobs.mount_under_scratch;
  // Without mounts, TMPDIR stays the sandbox. No job is turned away for that, as in HTCondor.
  if (!folders || !host.keeper.mounts) return {};
  return {[expression = *folders](const JobFacts& facts, JobPlan& plan) -> Result<> {
    const std::optional<std::string> list = classad::evaluate(expression, &facts.job).string();
    if (!list) return Error{"this node's MOUNT_UNDER_SCRATCH is no list of folders for this job", ENOTSUP};
    plan.scratch_mounts = split(*list);
    // A folder that holds the sandbox cannot be replaced.
    if (std::ranges::count(plan.scratch_mounts, "/tmp") == 0 || is_at_or_below(facts.site.sandbox, "/tmp"))
      return {};
    for (const char* name : {"TMPDIR", "TMP", "TEMP"}) plan.environment[name] = "/tmp";
    return {};
  }};
}

}  // namespace

Feature private_tmp() { return {"private temporary folders", probe_private_tmp}; }

}  // namespace startd::job::features
