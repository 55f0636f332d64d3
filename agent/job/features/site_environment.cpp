// STARTER_JOB_ENVIRONMENT and JOB_INHERITS_STARTER_ENVIRONMENT, below the job's own variables.
#include "agent/job/features/feature.h"
#include "agent/node/environment.h"

namespace startd::job::features {
namespace {

Support probe_site_environment(const FeatureHost& host) {
  const config::JobSettings& jobs = host.node.settings.jobs;
  Environment variables = jobs.inherits_environment ? node::inheritable_environment() : Environment();
  node::add_assignments(variables, jobs.environment);
  return {[variables](const JobFacts& facts, JobPlan& plan) -> Result<> {
    plan.environment.insert(variables.begin(), variables.end());
    if (!facts.home.empty()) plan.suggest("HOME", facts.home);
    return {};
  }};
}

}  // namespace

Feature site_environment() { return {"the site's environment", probe_site_environment}; }

}  // namespace startd::job::features
