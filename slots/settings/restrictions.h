// The knobs with which a site restricts or isolates jobs, and which the agent cannot honour.
//
// A job that such a knob would apply to does not start here. The others do.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "slots/settings/knob_reader.h"

namespace startd::config {

struct Restriction {
  enum class Reach {
    by_expression,  // the knob says to which jobs it applies
    chroot,         // jobs that ask for one
    custom_policy,  // all jobs, if the knob says "custom"
  };

  std::string_view patterns;  // as for matches_any()
  Reach reach;
  std::string_view lack;
};

std::span<const Restriction> restrictions();
// Null if the knob is none.
const Restriction* find_restriction(std::string_view name);

// Each also becomes a problem of the reader's. With a type, only those set as SLOT_TYPE_<N>.<knob>.
std::vector<UnmetRestriction> find_unmet_restrictions(KnobReader& reader, std::optional<int> type_id = {});

}  // namespace startd::config
