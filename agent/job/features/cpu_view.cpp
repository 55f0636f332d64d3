// Holds a job to its slot's CPUs and memory, and shows it no other CPUs.
#include "agent/job/features/feature.h"
#include "agent/node/job_guard.h"

namespace startd::job::features {
namespace {

Support probe_cpu_view(const FeatureHost& host) {
  return {[node = host.node, is_safe = guard::can_filter_affinity_calls()](const JobFacts& facts,
                                                                           JobPlan& plan) -> Result<> {
    plan.spec.guard = node::make_guard(node, facts.allocation, facts.job, is_safe);
    return {};
  }};
}

}  // namespace

Feature cpu_view() { return {"pinning", probe_cpu_view}; }

}  // namespace startd::job::features
