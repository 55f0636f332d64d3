#include "slots/settings/vocabulary.h"

#include <algorithm>

#include "slots/config/names.h"
#include "slots/config/spelling.h"
#include "slots/settings/compile.h"
#include "slots/settings/defaults.h"
#include "slots/settings/restrictions.h"

namespace startd::config {
namespace {

StringList list_in(const Config& config, std::string_view name) {
  return split(config.value(name).value_or(""));
}

// "12" for "SLOT_TYPE12", and "1" if there is no number.
std::string_view first_number(std::string_view name) {
  const auto* const start = std::find_if(name.begin(), name.end(), is_digit);
  const std::string_view digits(start, std::find_if_not(start, name.end(), is_digit));
  return digits.empty() ? "1" : digits;
}

}  // namespace

Vocabulary::Vocabulary(const Config& config) {
  for (const auto& [name, macro] : config.macros()) {
    if (const auto resource = declared_resource(name)) resources_.emplace_back(*resource);
    if (macro.origin.kind == Origin::Kind::detected) names_.insert(name);
  }
  for (const LateMacro& late : config.late_macros()) names_.insert(late.name());
  for (const KnobSection& section : knob_sections()) {
    for (const Knob& knob : section.knobs) add_knob(knob, section.scope, config);
  }
  for (const std::string_view name : default_macro_names()) names_.emplace(name);
  add_attributes(config);
}

void Vocabulary::add_knob(const Knob& knob, KnobSection::Scope scope, const Config& config) {
  NameSet& names = scope == KnobSection::Scope::slot ? per_slot_ : names_;
  const auto has = [&](std::string_view part) { return knob.name.find(part) != std::string_view::npos; };
  const auto add = [&](const std::string& name) {
    names.insert(name);
    if (knob.name.starts_with("ALLOW_") || has("<level>")) names.insert(name + "_STARTD");
  };
  const auto add_each = [&](std::string_view pattern, const StringList& instances) {
    for (const std::string& instance : instances) add(fill_pattern(pattern, instance));
  };

  if (!knob.preferred.empty()) names.emplace(knob.preferred);
  if (has("<job>")) {
    add_each(knob.name, list_in(config, "STARTD_CRON_JOBLIST"));
  } else if (has("<level>")) {
    add_each(knob.name, split(std::string(kAccessLevels) + " DEFAULT"));
  } else if (has("<name>") && !knob.name.starts_with("MACHINE_RESOURCE_")) {
    add_each(knob.name, resources_);
  } else if (has("<")) {
    patterns_.push_back(knob.name);
  } else {
    add(std::string(knob.name));
  }
}

void Vocabulary::add_attributes(const Config& config) {
  for (const auto& [name, macro] : config.macros()) {
    const std::string_view bare = without_subsystem(name);
    const std::string_view list = after_slot_prefix(bare).value_or(bare);
    if (matches_any("MASTER_ATTRS MASTER_EXPRS *SLOT_REQUIREMENTS_CLAUSES", list)) {
      for (const std::string& attribute : list_in(config, name)) per_slot_.insert(attribute);
    }
    if (!matches_any("STARTD_ATTRS STARTD_EXPRS SYSTEM_STARTD_ATTRS STARTD_LATCH_EXPRS", list)) continue;
    for (const std::string& attribute : list_in(config, name)) {
      attributes_.emplace(attribute, macro.origin);
      per_slot_.insert(attribute);
    }
  }
  attributes_.emplace("DedicatedScheduler", Origin{});
  per_slot_.insert("DedicatedScheduler");
}

bool Vocabulary::knows(std::string_view name) const {
  if (names_.contains(name) || per_slot_.contains(name)) return true;
  const std::optional<std::string_view> rest = after_slot_prefix(name);
  if (rest && (per_slot_.contains(*rest) || equals_nocase(*rest, "EXECUTE"))) return true;
  return std::any_of(patterns_.begin(), patterns_.end(),
                     [&](auto pattern) { return matches_pattern(pattern, name); });
}

std::optional<std::string> Vocabulary::suggest(std::string_view name) const {
  Speller speller(name);
  const std::string_view number = first_number(name);
  for (const std::string& known : names_) speller.consider(known);
  for (const std::string& known : per_slot_) {
    speller.consider(known);
    if (!starts_with_nocase(name, "S")) continue;
    speller.consider(fmt::format("SLOT{}_{}", number, known));
    speller.consider(fmt::format("SLOT_TYPE_{}_{}", number, known));
  }
  for (const std::string_view pattern : patterns_) {
    const bool is_numbered = pattern.find("<N>") != std::string_view::npos;
    speller.consider(fill_pattern(pattern, is_numbered ? number : name.substr(name.rfind('_') + 1)));
  }
  for (const Restriction& restriction : restrictions()) {
    for (const std::string& pattern : split(restriction.patterns))
      speller.consider(fill_pattern(pattern, name.substr(0, name.find('_'))));
  }
  return speller.best();
}

}  // namespace startd::config
