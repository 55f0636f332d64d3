#include "slots/config/names.h"

#include <algorithm>
#include <utility>

#include "probes/base/text.h"

namespace startd::config {
namespace {

// More digits than this would not fit in an int.
constexpr std::size_t kMaxNumberDigits = 9;

std::size_t count_leading_digits(std::string_view text) {
  return std::find_if_not(text.begin(), text.end(), is_digit) - text.begin();
}

}  // namespace

std::string_view without_subsystem(std::string_view name) {
  for (const std::string_view prefix : {kStartdPrefix, kStarterPrefix}) {
    if (starts_with_nocase(name, prefix)) return name.substr(prefix.size());
  }
  return name;
}

std::optional<NumberedName> split_numbered(std::string_view name, std::string_view prefix) {
  if (!starts_with_nocase(name, prefix)) return std::nullopt;
  name.remove_prefix(prefix.size());
  const std::size_t digits = count_leading_digits(name);
  if (digits == 0 || digits > kMaxNumberDigits) return std::nullopt;
  return NumberedName{static_cast<int>(*parse_integer(name.substr(0, digits))), name.substr(digits)};
}

std::optional<std::string_view> after_slot_prefix(std::string_view name) {
  for (const std::string_view prefix : {"SLOT", "SLOT_TYPE_"}) {
    const std::optional<NumberedName> numbered = split_numbered(name, prefix);
    if (numbered && numbered->rest.starts_with('_')) return numbered->rest.substr(1);
  }
  return std::nullopt;
}

bool takes_slot_prefix(std::string_view name, bool is_published) {
  return is_published ? !equals_nocase(name, "START")
                      : matches_any("STARTD_ATTRS STARTD_EXPRS EXECUTE", name);
}

bool matches_pattern(std::string_view pattern, std::string_view name) {
  while (!pattern.empty() && pattern.front() != '<' && pattern.front() != '*') {
    if (name.empty() || to_upper(name.front()) != to_upper(pattern.front())) return false;
    pattern.remove_prefix(1);
    name.remove_prefix(1);
  }
  if (pattern.empty()) return name.empty();
  const std::string_view rest = pattern.substr(pattern.front() == '*' ? 1 : pattern.find('>') + 1);
  if (pattern.starts_with("<N>")) {
    const std::size_t digits = count_leading_digits(name);
    return digits > 0 && matches_pattern(rest, name.substr(digits));
  }
  for (std::size_t length = pattern.front() == '*' ? 0 : 1; length <= name.size(); ++length) {
    if (rest.empty() || matches_pattern(rest, name.substr(length))) return true;
  }
  return false;
}

bool matches_any(std::string_view patterns, std::string_view name) {
  while (!patterns.empty()) {
    const std::size_t end = std::min(patterns.find(' '), patterns.size());
    if (end > 0 && matches_pattern(patterns.substr(0, end), name)) return true;
    patterns.remove_prefix(std::min(end + 1, patterns.size()));
  }
  return false;
}

std::string fill_pattern(std::string_view pattern, std::string_view text) {
  std::string name(pattern);
  const std::size_t open = name.find('<');
  if (open != std::string::npos) name.replace(open, name.find('>') + 1 - open, text);
  return name;
}

std::optional<std::string_view> declared_resource(std::string_view knob) {
  knob = without_subsystem(knob);
  if (equals_nocase(knob, "MACHINE_RESOURCE_NAMES")) return std::nullopt;
  for (const std::string_view prefix : {"MACHINE_RESOURCE_INVENTORY_", "MACHINE_RESOURCE_"}) {
    if (starts_with_nocase(knob, prefix)) return knob.substr(prefix.size());
  }
  return std::nullopt;
}

std::optional<std::string> modern_name(std::string_view name) {
  // Each old beginning and its replacement.
  static constexpr std::pair<std::string_view, std::string_view> kRenamed[] = {
      {"NUM_VIRTUAL_MACHINES", "NUM_SLOTS"},
      {"VIRTUAL_MACHINE_TYPE_", "SLOT_TYPE_"},
      {"VIRTUAL_MACHINES_CONNECTED_TO_", "SLOTS_CONNECTED_TO_"},
      {"MAX_VIRTUAL_MACHINE_TYPES", "MAX_SLOT_TYPES"},
      {"STARTD_VM_ATTRS", "STARTD_SLOT_ATTRS"},
      {"STARTD_VM_EXPRS", "STARTD_SLOT_ATTRS"},
      {"STARTD_SLOT_EXPRS", "STARTD_SLOT_ATTRS"},
      {"STARTD_JOB_EXPRS", "STARTD_JOB_ATTRS"},
      {"SEC_TOKEN_BLACKLIST_EXPR", "SEC_TOKEN_REVOCATION_EXPR"},
  };
  const std::string_view bare = without_subsystem(name);
  const std::string_view subsystem = name.substr(0, name.size() - bare.size());
  for (const auto& [old_start, new_start] : kRenamed) {
    if (!starts_with_nocase(bare, old_start)) continue;
    return fmt::format("{}{}{}", subsystem, new_start, bare.substr(old_start.size()));
  }
  const std::optional<NumberedName> numbered = split_numbered(bare, "VM");
  if (!numbered || !numbered->rest.starts_with('_')) return std::nullopt;
  return fmt::format("{}SLOT{}{}", subsystem, numbered->number, numbered->rest);
}

}  // namespace startd::config
