// primary_unix_group: one of the owner's groups becomes the job's first.
#include "agent/job/features/feature.h"

namespace startd::job::features {
namespace {

Support probe_primary_group(const FeatureHost& host) {
  if (!host.keeper.switches_users) return {};  // no job runs as its owner, and HTCondor then ignores it too
  return {[](const JobFacts& facts, JobPlan& plan) -> Result<> {
    plan.primary_group = facts.job.string("PrimaryUnixGroup").value_or("");
    return {};
  }};
}

}  // namespace

Feature primary_group() { return {"a choice of primary group", probe_primary_group}; }

}  // namespace startd::job::features
