// The expressions with which a slot refuses jobs.
#pragma once

#include <span>
#include <string_view>

#include "slots/classad/expr.h"
#include "slots/sizing/resources.h"

namespace startd::slots {

inline constexpr std::string_view kSupportsJobAttribute = "SupportsJobFeatures";

// Something that HTCondor's own startd can do for a job, and this agent cannot.
struct MissingFeature {
  std::string_view name;
  std::string_view clause;  // true of a job that does not need it
};

std::span<const MissingFeature> missing_features();

// The value of SupportsJobFeatures: all the clauses.
classad::Expr supports_job_expression();

classad::Expr requirements_expression(bool is_static);

// WithinResourceLimits, as HTCondor writes it.
classad::Expr resource_limits_expression(const Inventory& inventory, bool has_consumption_policy);

}  // namespace startd::slots
