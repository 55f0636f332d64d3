// USER_JOB_WRAPPER: the site's program starts in place of each job, and is given its command line.
#include "agent/job/features/wrapper.h"

#include "agent/job/features/feature.h"
#include "agent/job/names.h"

namespace startd::job::features {
namespace {

struct WrapperSettings {
  std::string program;
};

constexpr config::Knob kWrapperKnobs[] = {
    {"USER_JOB_WRAPPER",
     {config::KnobType::Syntax::text},
     "",
     config::added_field<WrapperSettings, &WrapperSettings::program>,
     "A program that is given the job's command."},
};

Support probe_wrapper(const FeatureHost& host) {
  const std::string& program = host.node.settings.added.get<WrapperSettings>().program;
  if (program.empty()) return {};
  return {[program](const JobFacts& facts, JobPlan& plan) -> Result<> {
    plan.spec.executable = program;
    plan.spec.arguments.insert(plan.spec.arguments.begin(), program);
    plan.environment["_CONDOR_WRAPPER_ERROR_FILE"] = join_path(facts.site.sandbox, kWrapperFailureFile);
    return {};
  }};
}

}  // namespace

bool has_wrapper(const config::Settings& settings) {
  return !settings.added.get<WrapperSettings>().program.empty();
}

Feature wrapper() { return {"a job wrapper", probe_wrapper, kWrapperKnobs}; }

}  // namespace startd::job::features
