// STARTER_RLIMIT_AS.
#include "agent/job/features/feature.h"

namespace startd::job::features {
namespace {

Support probe_address_space(const FeatureHost& host) {
  if (!host.node.settings.jobs.address_space_mib) return {};
  return {
      [limit = *host.node.settings.jobs.address_space_mib](const JobFacts& facts, JobPlan& plan) -> Result<> {
        const std::int64_t mib = classad::evaluate(limit, &facts.slot, &facts.job).integer().value_or(0);
        if (mib > 0 && mib < INT64_MAX / kMiB) plan.spec.address_space_bytes = mib * kMiB;
        return {};
      }};
}

}  // namespace

Feature address_space() { return {"a limit on address space", probe_address_space}; }

}  // namespace startd::job::features
