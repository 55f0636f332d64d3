// Transfer plugins that a job brings along, unless STARTER_DISABLE_USER_SUPPLIED_TRANSFER_PLUGINS bans them.
#include "agent/job/features/feature.h"

namespace startd::job::features {
namespace {

struct OwnPluginSettings {
  config::OptionalExpr ban;  // MY is the slot, TARGET the job
};

constexpr config::Knob kOwnPluginKnobs[] = {
    {"STARTER_DISABLE_USER_SUPPLIED_TRANSFER_PLUGINS",
     {config::KnobType::Syntax::expression},
     "",
     config::added_field<OwnPluginSettings, &OwnPluginSettings::ban>,
     "True or above 0: a job that brings its own transfer plugins does not start here."},
};

// condor_submit makes such a job ask for HasJobTransferPlugins, so only one written by hand gets to the step.
Support probe_own_plugins(const FeatureHost& host) {
  const config::OptionalExpr& ban = host.node.settings.added.get<OwnPluginSettings>().ban;
  const classad::Expr allowed =
      !ban ? classad::Expr(true)
           : classad::parse_expr(fmt::format("(int({}) <= 0) =?= true", ban->to_string()))
                 .value_or(classad::Expr(false));
  Support support{[allowed](const JobFacts& facts, JobPlan&) -> Result<> {
    if (facts.job.string("TransferPlugins").value_or("").empty() ||
        classad::evaluate(allowed, &facts.slot, &facts.job).is_true())
      return {};
    return fail("this node does not run a job's own transfer plugins");
  }};
  support.attributes.set("HasJobTransferPlugins", allowed);
  return support;
}

}  // namespace

Feature own_plugins() { return {"a job's own transfer plugins", probe_own_plugins, kOwnPluginKnobs}; }

}  // namespace startd::job::features
