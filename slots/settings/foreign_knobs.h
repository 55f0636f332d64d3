// HTCondor's knobs that are not in our table, by what it means that we do not read them.
#pragma once

#include <span>
#include <string_view>

namespace startd::config {

struct IgnoredKnobs {
  enum class Weight {
    note,
    warning,
    unsafe,  // running without it would weaken security or isolation
  };

  Weight weight;
  std::string_view patterns;  // as for matches_any()
  std::string_view consequence;
};

// Those of an execute node that make a difference, unless they are empty or false. The first match counts.
std::span<const IgnoredKnobs> ignored_knobs();

// Those of other daemons, and those that steer machinery that the agent does not have.
std::string_view irrelevant_knob_patterns();

}  // namespace startd::config
