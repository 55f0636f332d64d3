#include "slots/ads/requirements.h"

#include <algorithm>

namespace startd::slots {
namespace {

// Only a resource with an impossible name can make one of our own expressions unreadable.
classad::Expr own_expression(std::string_view text) {
  return classad::parse_expr(text).value_or(classad::Expr(classad::Value::error()));
}

}  // namespace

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
