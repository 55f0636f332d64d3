// The expressions with which a slot refuses jobs.
#pragma once

#include <string_view>

#include "slots/classad/expr.h"
#include "slots/sizing/resources.h"

namespace startd::slots {

inline constexpr std::string_view kSupportsJobAttribute = "SupportsJobFeatures";

classad::Expr requirements_expression(bool is_static);

// WithinResourceLimits, as HTCondor writes it.
classad::Expr resource_limits_expression(const Inventory& inventory, bool has_consumption_policy);

}  // namespace startd::slots
