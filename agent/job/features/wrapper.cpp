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

// As in HTCondor, it gets Apptainer's command line, and no Docker job. It may refuse any trial.
Result<> wrap_runtime(const std::string& program, const JobFacts& facts, guard::ContainerSpec& container) {
  if (container.runtime != guard::Runtime::apptainer || facts.trial) return {};
  guard::ApptainerSpec& apptainer = container.apptainer;
  apptainer.wrapper = program;
  apptainer.wrapper_failure_file = join_path(facts.site.sandbox, kWrapperFailureFile);
  apptainer.environment.push_back("_CONDOR_WRAPPER_ERROR_FILE=" + apptainer.wrapper_failure_file);
  return {};
}

Support probe_wrapper(const FeatureHost& host) {
  const std::string& program = host.node.settings.added.get<WrapperSettings>().program;
  if (program.empty()) return {};
  return {[program](const JobFacts& facts, JobPlan& plan) -> Result<> {
    if (plan.spec.container) return wrap_runtime(program, facts, *plan.spec.container);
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
