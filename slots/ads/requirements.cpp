#include "slots/ads/requirements.h"

#include <algorithm>
#include <array>

namespace startd::slots {
namespace {

constexpr std::array<MissingFeature, 9> kMissingFeatures = {{
    {"universes other than vanilla",
     "(TARGET.JobUniverse ?: 5) == 5 && TARGET.WantParallelScheduling =!= "
     "true"},
    {"containers",
     "TARGET.WantDocker =!= true && TARGET.WantContainer =!= true && (TARGET.DockerImage ?: \"\") =?= \"\" "
     "&& "
     "(TARGET.ContainerImage ?: \"\") =?= \"\""},
    {"streaming of input or output",
     "TARGET.StreamIn =!= true && TARGET.StreamOut =!= true && TARGET.StreamErr =!= true"},
    {"chirp", "TARGET.WantIOProxy =!= true"},
    {"credentials",
     "TARGET.SendCredential =!= true && (TARGET.OAuthServicesNeeded ?: \"\") =?= \"\" && "
     "(TARGET.x509userproxy ?: \"\") =?= \"\""},
    {"self-checkpointing",
     "TARGET.WantFTOnCheckpoint =!= true && TARGET.SuccessCheckpointExitCode =?= undefined && "
     "TARGET.SuccessCheckpointExitBySignal =!= true"},
    {"deferred starts", "TARGET.DeferralTime =?= undefined"},
    {"interactive jobs", "TARGET.InteractiveJob =!= true"},
    {"encrypted execute folders", "TARGET.EncryptExecuteDirectory =!= true"},
}};

// Only a resource with an impossible name can make one of our own expressions unreadable.
classad::Expr own_expression(std::string_view text) {
  return classad::parse_expr(text).value_or(classad::Expr(classad::Value::error()));
}

}  // namespace

std::span<const MissingFeature> missing_features() { return kMissingFeatures; }

classad::Expr supports_job_expression() {
  std::vector<std::string> clauses;
  clauses.reserve(kMissingFeatures.size());
  for (const MissingFeature& feature : kMissingFeatures) clauses.emplace_back(feature.clause);
  return own_expression(join(clauses, " && "));
}

classad::Expr requirements_expression(bool is_static) {
  return own_expression(
      fmt::format("START{} && {}", is_static ? "" : " && (WithinResourceLimits)", kSupportsJobAttribute));
}

classad::Expr resource_limits_expression(const Inventory& inventory, bool has_consumption_policy) {
  std::vector<std::string> names = {"Cpus", "Memory", "Disk"};
  const std::size_t standard_count = names.size();
  for (const CustomResource& resource : inventory.resources) names.push_back(resource.name);
  if (has_consumption_policy) std::ranges::sort(names, LessNocase());

  std::vector<std::string> clauses;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (has_consumption_policy) {
      // The negotiator sets _cp_orig_* while it has replaced the requests with what they consume.
      clauses.push_back(
          fmt::format("ifThenElse(TARGET._cp_orig_Request{0} =!= undefined, TARGET.Request{0} <= MY.{0}, "
                      "MY.Consumption{0} <= MY.{0})",
                      names[i]));
    } else if (i < standard_count) {
      clauses.push_back(fmt::format("MY.{0} > 0 && TARGET.Request{0} <= MY.{0}", names[i]));
    } else {
      clauses.push_back(
          fmt::format("(TARGET.Request{0} =?= undefined || MY.{0} >= TARGET.Request{0})", names[i]));
    }
  }
  return own_expression(fmt::format("({})", join(clauses, " && ")));
}

}  // namespace startd::slots
