// USER_JOB_WRAPPER: the site's program starts in place of each job, and is given its command line.
#include "agent/job/features/feature.h"
#include "agent/job/names.h"

namespace startd::job::features {
namespace {

Support probe_wrapper(const FeatureHost& host) {
  const std::string& program = host.node.settings.jobs.wrapper;
  if (program.empty()) return {};
  return {[program](const JobFacts& facts, JobPlan& plan) -> Result<> {
    plan.spec.executable = program;
    plan.spec.arguments.insert(plan.spec.arguments.begin(), program);
    plan.environment["_CONDOR_WRAPPER_ERROR_FILE"] = join_path(facts.site.sandbox, kWrapperFailureFile);
    return {};
  }};
}

}  // namespace

Feature wrapper() { return {"a job wrapper", probe_wrapper}; }

}  // namespace startd::job::features
