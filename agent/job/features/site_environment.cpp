// STARTER_JOB_ENVIRONMENT and JOB_INHERITS_STARTER_ENVIRONMENT, below the job's own variables.
#include <unistd.h>

#include "agent/job/features/feature.h"
#include "agent/node/environment.h"
#include "slots/config/names.h"

namespace startd::job::features {
namespace {

struct EnvironmentSettings {
  config::StringList assignments;
};

constexpr config::Knob kEnvironmentKnobs[] = {
    {"STARTER_JOB_ENVIRONMENT",
     {config::KnobType::Syntax::environment},
     "",
     config::added_field<EnvironmentSettings, &EnvironmentSettings::assignments>,
     "Variables for every job."},
};

// A list that only leaves names out lets all others in.
bool is_inherited(const config::JobSettings& jobs, const std::string& name) {
  std::optional<bool> is_listed;
  for (const std::string_view pattern : jobs.inherited_variables) {
    if (!pattern.starts_with('!')) {
      is_listed = is_listed == true || config::matches_pattern(pattern, name);
    } else if (config::matches_pattern(pattern.substr(1), name)) {
      return false;
    }
  }
  return is_listed.value_or(jobs.inherits_environment || !jobs.inherited_variables.empty());
}

Support probe_site_environment(const FeatureHost& host) {
  const config::JobSettings& jobs = host.node.settings.jobs;
  Environment variables = node::inheritable_environment();
  std::erase_if(variables, [&](const auto& variable) { return !is_inherited(jobs, variable.first); });
  // Jobs look for HTCondor's tools there, which a node need not have.
  const std::string tools = host.node.settings.config->value("BIN").value_or("");
  const auto has_tool = [&](const char* name) { return access((tools + name).c_str(), X_OK) == 0; };
  if (has_tool("/condor_config_val") || has_tool("/condor_chirp")) variables["_CONDOR_BIN"] = tools;
  node::add_assignments(variables, host.node.settings.added.get<EnvironmentSettings>().assignments);
  return {[variables](const JobFacts& facts, JobPlan& plan) -> Result<> {
    plan.environment.insert(variables.begin(), variables.end());
    if (!facts.home.empty()) plan.suggest("HOME", facts.home);
    return {};
  }};
}

}  // namespace

Feature site_environment() { return {"the site's environment", probe_site_environment, kEnvironmentKnobs}; }

}  // namespace startd::job::features
