#include "slots/settings/knob_reader.h"

#include "slots/config/names.h"
#include "slots/config/values.h"

namespace startd::config {
namespace {

// Whether setting the knob to nothing means "none" rather than "the default".
bool can_be_cleared(const Knob& knob, KnobField field) {
  return knob.type.syntax == KnobType::Syntax::clearable_text || std::holds_alternative<StringList*>(field) ||
         std::holds_alternative<OptionalExpr*>(field);
}

// A default such as $(MaxVacateTime) can be wrong only through the macro that it uses.
Origin responsible_origin(const Config& config, const Macro& macro) {
  if (macro.origin.is_set()) return macro.origin;
  for (const MacroCall& call : find_macro_calls(macro.raw)) {
    if (Origin used = config.origin_of(call.body); used.is_set()) return used;
  }
  return macro.origin;
}

std::string hint_for(std::string_view text) {
  if (text.find('#') != std::string_view::npos) return "; a comment must have a line of its own";
  return typography_hint(text);
}

}  // namespace

std::string starter_name(const Config& config, std::string_view name) {
  std::string prefixed = std::string(kStarterPrefix).append(name);
  return config.find_defined(prefixed) ? prefixed : std::string(name);
}

std::optional<Setting> KnobReader::find(std::string_view name) {
  std::optional<Macro> macro = config_.find(name);
  if (!macro) return std::nullopt;
  if (macro->raw.find('$') == std::string::npos)
    return Setting{std::move(macro->name), std::string(trim(macro->raw)), std::move(macro->origin)};
  macro->origin = responsible_origin(config_, *macro);
  const bool was_exhausted = expander_.is_exhausted();
  Result<std::optional<std::string>> value = expander_.value_of(name);
  if (value) return Setting{std::move(macro->name), std::move(**value), std::move(macro->origin)};
  if (!was_exhausted) add_error(macro->origin, fmt::format("{}: {}", macro->name, value.error().message));
  return std::nullopt;
}

std::optional<Setting> KnobReader::first_of(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    std::optional<Setting> setting = find(name);
    if (setting && !setting->text.empty()) return setting;
  }
  return std::nullopt;
}

std::string KnobReader::text(std::string_view name) { return find(name).value_or(Setting{}).text; }

bool KnobReader::flag(std::string_view name, bool fallback) {
  if (const auto setting = first_of({std::string(name)}))
    store({KnobType::Syntax::boolean}, *setting, &fallback);
  return fallback;
}

bool KnobReader::store(const KnobType& type, const Setting& setting, KnobField field) {
  const Result<> stored = store_value(type, setting, field);
  if (!stored) {
    add_error(setting.origin, fmt::format("{} is {}, {}{}", setting.name, excerpt(setting.text),
                                          stored.error().message, hint_for(setting.text)));
  }
  return static_cast<bool>(stored);
}

void KnobReader::read_knob(const Knob& knob, const std::string& name, KnobField field) {
  std::optional<Setting> setting = find(name);
  if (setting && setting->text.empty() && can_be_cleared(knob, field)) return;
  if (!setting || setting->text.empty()) {
    setting = {name, std::string(trim(expander_.expand(knob.initial.text).value_or("")))};
  }
  if (!setting->text.empty()) store(knob.type, *setting, field);
}

void KnobReader::read_scope(KnobSection::Scope scope, const KnobOwners& owners, std::string_view instance) {
  for (const KnobSection& section : knob_sections()) {
    if (section.scope != scope) continue;
    for (const Knob& knob : section.knobs) {
      if (!knob.field) continue;
      std::string name = fill_pattern(knob.name, instance);
      if (!knob.preferred.empty() && config_.is_set(knob.preferred)) name = knob.preferred;
      if (scope == KnobSection::Scope::starter) name = starter_name(config_, name);
      read_knob(knob, name, knob.field(owners));
    }
  }
}

void KnobReader::add_error(const Origin& origin, std::string message) {
  problems_.push_back({{Finding::Severity::error, Finding::Kind::other, origin, std::move(message)}});
}

void KnobReader::add_warning(const Origin& origin, std::string message, Finding::Kind kind) {
  problems_.push_back({{Finding::Severity::warning, kind, origin, std::move(message)}, false});
}

void KnobReader::add_refusal(const Origin& origin, const std::string& why, bool of_all_jobs) {
  const std::string_view which = of_all_jobs ? "no job will" : "the jobs that it applies to will not";
  add_warning(origin, fmt::format("{}; {} start here", why, which), Finding::Kind::turns_away);
  if (of_all_jobs) problems_.back().finding.severity = Finding::Severity::error;
}

void KnobReader::add_problems_of(const KnobReader& other) {
  problems_.insert(problems_.end(), other.problems_.begin(), other.problems_.end());
}

bool KnobReader::tolerate_since(std::size_t first, std::string_view consequence) {
  bool found = false;
  for (std::size_t i = first; i < problems_.size(); ++i) {
    if (!problems_[i].fatal) continue;
    problems_[i].fatal = false;
    problems_[i].finding.message += fmt::format("; {}", consequence);
    found = true;
  }
  return found;
}

}  // namespace startd::config
