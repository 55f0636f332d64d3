// The structure of knob names: prefixes, numbers and patterns. Letter case never counts.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace startd::config {

inline constexpr std::string_view kStartdPrefix = "STARTD.";
// The agent does the starter's work too.
inline constexpr std::string_view kStarterPrefix = "STARTER.";

// Without STARTD. or STARTER.
std::string_view without_subsystem(std::string_view name);

struct NumberedName {
  int number = 0;
  std::string_view rest;
};

// For the prefix "SLOT", "SLOT12_USER" gives 12 and "_USER".
std::optional<NumberedName> split_numbered(std::string_view name, std::string_view prefix);

// What follows SLOT<N>_ or SLOT_TYPE_<N>_.
std::optional<std::string_view> after_slot_prefix(std::string_view name);

// Whether SLOT<N>_ before the name has an effect. As in HTCondor (Resource.cpp and Reqexp.cpp, 23.9), that
// takes a name that STARTD_ATTRS publishes, other than START.
bool takes_slot_prefix(std::string_view name, bool is_published);

// In a pattern, <N> stands for a number, any other <word> for some text, and * for some or none.
bool matches_pattern(std::string_view pattern, std::string_view name);
// Whether any of the patterns in a space-separated list does.
bool matches_any(std::string_view patterns, std::string_view name);
// The pattern with its first <...> replaced.
std::string fill_pattern(std::string_view pattern, std::string_view text);

// The <name> of MACHINE_RESOURCE_<name> or MACHINE_RESOURCE_INVENTORY_<name>.
std::optional<std::string_view> declared_resource(std::string_view knob);

// Today's name for one such as NUM_VIRTUAL_MACHINES or VM1_USER.
std::optional<std::string> modern_name(std::string_view name);

}  // namespace startd::config
