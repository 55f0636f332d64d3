// A job's PreCmd and PostCmd, unless STARTER_ALLOW_JOB_PRE_AND_POST_CMD forbids them. Course runs them.
#include "agent/job/features/feature.h"

namespace startd::job::features {
namespace {

struct ScriptSettings {
  config::OptionalExpr allows;  // MY is the slot, TARGET the job
};

constexpr config::Knob kScriptKnobs[] = {
    {"STARTER_ALLOW_JOB_PRE_AND_POST_CMD",
     {config::KnobType::Syntax::expression},
     "",
     config::added_field<ScriptSettings, &ScriptSettings::allows>,
     "If set and not true, a job with `PreCmd` or `PostCmd` does not start here. HTCondor 25 would leave "
     "them out."},
};

Support probe_scripts(const FeatureHost& host) {
  const config::OptionalExpr& allows = host.node.settings.added.get<ScriptSettings>().allows;
  if (!allows) return {};
  return {
      .is_missing = true,
      .not_needed = fmt::format(
          R"ad((eval("TARGET.PreCmd") =?= undefined && eval("TARGET.PostCmd") =?= undefined || ({}) =?= true))ad",
          allows->to_string())};
}

}  // namespace

Feature scripts() { return {"PreCmd and PostCmd", probe_scripts, kScriptKnobs}; }

}  // namespace startd::job::features
