// HTCondor's knobs that are not in our table, by what it means that we do not read them.
#pragma once

#include <span>
#include <string_view>

namespace startd::config {

struct IgnoredKnobs {
  enum class Weight {
    note,
    warning,
  };

  Weight weight;
  std::string_view patterns;  // as for matches_any()
  std::string_view consequence;
  std::string_view as_if = "false";  // the value that describes what the agent does
  std::string_view needs = {};       // a knob without which these do nothing in HTCondor either
};

struct KnobsWithoutBearing {
  std::string_view patterns;
  std::string_view reason;
};

// Those of an execute node that make a difference, unless they are empty or `as_if`. The first match counts.
std::span<const IgnoredKnobs> ignored_knobs();

// The rest of those that HTCondor's master, startd and starter read.
std::span<const KnobsWithoutBearing> knobs_without_bearing();

// Those of other daemons and of the tools.
std::string_view irrelevant_knob_patterns();

}  // namespace startd::config
