// Tells a job's libraries how many threads to start: STARTER_NUM_THREADS_ENV_VARS, and MPI its ranks.
#include "agent/guard/environment.h"
#include "agent/job/features/feature.h"
#include "agent/node/environment.h"

namespace startd::job::features {
namespace {

Support probe_thread_variables(const FeatureHost& host) {
  return {[names = host.node.settings.jobs.thread_count_variables](const JobFacts& facts,
                                                                   JobPlan& plan) -> Result<> {
    const int cpus = static_cast<int>(facts.allocation.resources.cpus);
    for (const std::string& name : names) plan.suggest(name, std::to_string(cpus));
    Environment defaults;
    node::add_assignments(defaults, guard::parallel_runtime_defaults(cpus, facts.allocation.cpus));
    plan.environment.merge(defaults);
    guard::Environment ours;
    guard::set_cpu_variables(ours, {}, cpus, facts.allocation.cpus, false);
    node::add_assignments(plan.environment, ours);
    return {};
  }};
}

}  // namespace

Feature thread_variables() { return {"thread variables", probe_thread_variables}; }

}  // namespace startd::job::features
