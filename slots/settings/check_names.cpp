// What the names in a configuration say: typos, old names, knobs that we ignore, and macros left unused.
#include <algorithm>

#include "slots/config/expander.h"
#include "slots/config/macro_call.h"
#include "slots/config/names.h"
#include "slots/config/spelling.h"
#include "slots/config/values.h"
#include "slots/settings/check_parts.h"
#include "slots/settings/compile.h"
#include "slots/settings/foreign_knobs.h"
#include "slots/settings/restrictions.h"
#include "slots/settings/site_maps.h"
#include "slots/settings/vocabulary.h"

namespace startd::config {
namespace {

// Listed by its full name, not just covered by a wildcard.
bool is_listed(std::string_view patterns, std::string_view name) {
  const std::string word = to_upper(name);
  for (std::size_t at = patterns.find(word); at != std::string_view::npos; at = patterns.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || patterns[at - 1] == ' ') && (end == patterns.size() || patterns[end] == ' ')) return true;
  }
  return false;
}

const IgnoredKnobs* find_ignored(std::string_view name, bool is_used) {
  if (find_knob(name)) return nullptr;
  const std::optional<std::string_view> unprefixed = after_slot_prefix(name);
  for (const IgnoredKnobs& knobs : ignored_knobs()) {
    if (!matches_any(knobs.patterns, name) && !(unprefixed && matches_any(knobs.patterns, *unprefixed)))
      continue;
    // A wildcard such as JAVA_* also fits macros of the site's own.
    if (!is_used || is_listed(knobs.patterns, name)) return &knobs;
  }
  return nullptr;
}

bool has_no_bearing(std::string_view name) {
  return std::ranges::any_of(knobs_without_bearing(),
                             [&](const auto& knobs) { return matches_any(knobs.patterns, name); });
}

// Without SLOT_TYPE_<N>. as well, the name under which a starter reads its knobs.
std::string_view knob_named(std::string_view name) {
  const std::optional<NumberedName> numbered = split_numbered(name, "SLOT_TYPE_");
  return numbered && numbered->rest.starts_with('.') ? numbered->rest.substr(1) : without_subsystem(name);
}

class NameChecker {
 public:
  explicit NameChecker(const Config& config) : config_(config), vocabulary_(config) {}

  std::vector<Finding> run() && {
    for (const auto& [name, macro] : config_.macros()) {
      if (macro.origin.is_set()) check_macro(macro);
    }
    check_undefined_references();
    check_attributes();
    check_daemon_list();
    return std::move(findings_);
  }

 private:
  using Severity = Finding::Severity;
  using Kind = Finding::Kind;

  void add(Severity severity, Kind kind, const Origin& origin, std::string message) {
    findings_.push_back({severity, kind, origin, std::move(message)});
  }

  // Whether the search for a suggestion is still within its limit.
  bool may_suggest() { return ++suggestions_ <= kMaxSuggestions; }

  void check_macro(const Macro& macro) {
    const std::string_view name = knob_named(macro.name);
    if (name.find('.') != std::string_view::npos) return check_subsystem(macro);
    if (!find_knob(name) && find_restriction(name)) return;  // compiling reports these
    const bool is_ours = vocabulary_.knows(name);
    const bool is_used = is_ours || config_.is_referenced(name);
    if (const auto modern = modern_name(name)) {
      report_old_name(macro, *modern);
    } else if (const IgnoredKnobs* ignored = find_ignored(name, is_used)) {
      report_ignored(macro, *ignored);
    } else if (!is_used && !is_listed(irrelevant_knob_patterns(), name) && !has_no_bearing(name)) {
      check_unknown(macro, name);
    }
    if (is_ours && ends_with_nocase(name, "STARTD_EXPRS")) {
      report_old_name(macro, std::string(name.substr(0, name.size() - 5)) + "ATTRS");
    }
    if (is_ours && !config_.is_referenced(name)) check_slot_prefix(macro, name);
    if (is_used) check_value(macro, is_ours);
  }

  void check_subsystem(const Macro& macro) {
    const auto [subsystem, rest] = split_outside_brackets(macro.name, '.');
    Speller speller(subsystem);
    speller.consider("STARTD");
    if (!speller.best() || matches_any("STARTD STARTER", subsystem)) return;
    add(Severity::warning, Kind::typo, macro.origin,
        fmt::format("{} has no effect; did you mean STARTD.{}?", macro.name, *rest));
  }

  void check_slot_prefix(const Macro& macro, std::string_view name) {
    if (!matches_pattern("SLOT<N>_<knob>", name)) return;
    const std::string_view knob = after_slot_prefix(name).value_or("");
    if (!vocabulary_.varies_by_slot_type(knob) ||
        takes_slot_prefix(knob, vocabulary_.attributes().contains(knob)))
      return;
    add(Severity::warning, Kind::not_honoured, macro.origin,
        fmt::format("{0} has no effect, in HTCondor either; set SLOT_TYPE_<N>_{1}, or test SlotID in {1}",
                    macro.name, knob));
  }

  void report_old_name(const Macro& macro, const std::string& modern) {
    const Macro* in_force = config_.find_defined(modern);
    const bool overridden =
        in_force && in_force->raw != macro.raw && !ends_with_nocase(modern, "STARTD_ATTRS");
    add(Severity::note, Kind::old_name, macro.origin,
        fmt::format("{} is the old name of {}{}", macro.name, modern,
                    overridden ? ", which is set too and wins" : ""));
  }

  // An expression that names an attribute may come to anything.
  static bool comes_to(std::string_view text, std::string_view value) {
    const Result<classad::Expr> expr = classad::parse_expr(text);
    const bool is_constant = (expr && expr->references().empty()) || matches_any("yes no", text);
    return equals_nocase(text, value) ||
           (is_constant && to_boolean(value) && to_boolean(text) == to_boolean(value));
  }

  void check_daemon_list() {
    StringList others;
    for (const std::string& daemon : daemons_) {
      if (!matches_any("MASTER STARTD SHARED_PORT KBDD CREDMON_KRB", daemon))
        others.push_back(shortened(daemon));
    }
    if (others.empty()) return;
    add(Severity::warning, Kind::not_honoured, config_.origin_of("DAEMON_LIST"),
        fmt::format("DAEMON_LIST names {}, which the agent does not start", join(others, ", ")));
  }

  void report_ignored(const Macro& macro, const IgnoredKnobs& knobs) {
    if (config_.find_defined(macro.name) != &macro) return;
    const Result<std::optional<std::string>> value = expander_.value_of(macro.name);
    if (value && ((*value)->empty() || comes_to(**value, knobs.as_if))) return;
    if (!knobs.needs.empty() &&
        (!config_.is_set(knobs.needs) || comes_to(config_.value(knobs.needs).value_or(""), "false"))) {
      return;
    }
    const std::string message = fmt::format("{} is not honoured: {}", macro.name, knobs.consequence);
    add(knobs.weight == IgnoredKnobs::Weight::note ? Severity::note : Severity::warning, Kind::not_honoured,
        macro.origin, message);
  }

  void check_unknown(const Macro& macro, std::string_view name) {
    if (!macro.origin.used_template.empty()) return;
    if (const auto meant = may_suggest() ? vocabulary_.suggest(name) : std::nullopt) {
      const std::string_view subsystem =
          std::string_view(macro.name).substr(0, macro.name.size() - name.size());
      return add(Severity::warning, Kind::typo, macro.origin,
                 fmt::format("{} has no effect; did you mean {}{}?", macro.name, subsystem, *meant));
    }
    // A job that runs the agent has HTCondor's own variables in its environment.
    if (macro.origin.kind == Origin::Kind::environment || is_for_other_daemon(name)) return;
    if (matches_pattern("STARTD_CRON_*_EXECUTABLE", name)) {
      add(Severity::warning, Kind::other, macro.origin,
          macro.name + " is for a job that STARTD_CRON_JOBLIST lacks");
    } else if (!matches_pattern("STARTD_CRON_*_*", name)) {
      add(Severity::note, Kind::other, macro.origin,
          macro.name + " has no effect: it is no knob, no macro uses it, and STARTD_ATTRS does not list it");
    }
  }

  bool is_for_other_daemon(std::string_view name) const {
    const auto is_its_knob = [&](const std::string& daemon) {
      return !equals_nocase(daemon, "STARTD") &&
             (equals_nocase(daemon, name) || starts_with_nocase(name, daemon + "_"));
    };
    return matches_any(irrelevant_knob_patterns(), name) ||
           std::any_of(daemons_.begin(), daemons_.end(), is_its_knob);
  }

  void check_value(const Macro& macro, bool is_ours) {
    const Result<std::optional<std::string>> value = expander_.value_of(macro.name);
    if (!value && !is_ours && !expander_.is_exhausted()) {
      add(Severity::error, Kind::other, macro.origin,
          fmt::format("{}: {}", macro.name, value.error().message));
    }
    if (is_ours && value) check_plain_text(macro, **value);
    if (is_ours && value) check_user_functions(macro, **value);
    if (is_ours && to_lower(macro.raw).find("virtualmachineid") != std::string::npos) {
      add(Severity::warning, Kind::old_name, macro.origin,
          "no ad has VirtualMachineID any more; write SlotID");
    }
  }

  void check_user_functions(const Macro& macro, std::string_view text) {
    std::string packed = to_lower(text);
    std::erase_if(packed, [](char c) { return kWhitespace.find(c) != std::string_view::npos; });
    if (packed.find("userhome(") != std::string::npos) {
      add(Severity::warning, Kind::not_honoured, macro.origin,
          macro.name +
              " calls userHome(), which finds nobody on this node: it gives its default, or undefined");
    }
    if (packed.find("usermap(") != std::string::npos && !config_.is_set(kUserMapNames)) {
      add(Severity::warning, Kind::other, macro.origin,
          fmt::format("{} calls userMap(), which finds nobody: {} is not set", macro.name, kUserMapNames));
    }
  }

  // Any text is valid for these knobs, so nothing else would catch a slip.
  void check_plain_text(const Macro& macro, std::string_view text) {
    using Syntax = KnobType::Syntax;
    const Knob* knob = find_knob(without_subsystem(macro.name));
    if (!knob) return;
    const Syntax syntax = knob->type.syntax;
    if (syntax != Syntax::text && syntax != Syntax::clearable_text && syntax != Syntax::list) return;
    if (text.find(" #") != std::string_view::npos || text.find("\t#") != std::string_view::npos) {
      add(Severity::warning, Kind::typo, macro.origin,
          fmt::format("the text after # is part of {}; a comment must have a line of its own", macro.name));
    } else if (text.starts_with('"')) {
      add(Severity::warning, Kind::typo, macro.origin,
          fmt::format("the quotes are part of {}; leave them out", macro.name));
    }
  }

  std::optional<std::string> similar_definition(std::string_view name) {
    if (!may_suggest()) return std::nullopt;
    Speller speller(name);
    for (const auto& [defined, macro] : config_.macros()) speller.consider(defined);
    for (const LateMacro& late : config_.late_macros()) speller.consider(late.name());
    return speller.best();
  }

  // Leaving a macro undefined is a common way to say "nothing", so only near misses are reported.
  void check_undefined_references() {
    for (const auto& [name, user] : usage_.undefined) {
      const Macro* macro = config_.find_defined(user);
      if (!macro || !macro->origin.used_template.empty() || vocabulary_.knows(name) ||
          is_listed(irrelevant_knob_patterns(), name))
        continue;
      std::optional<std::string> meant = similar_definition(name);
      if (!meant && may_suggest()) meant = vocabulary_.suggest(name);
      if (!meant || equals_nocase(*meant, user) || differ_only_in_digits(name, *meant)) continue;
      add(Severity::warning, Kind::typo, macro->origin,
          fmt::format("$({}) is not defined; did you mean $({})?", name, *meant));
    }
  }

  static bool differ_only_in_digits(std::string a, std::string b) {
    std::erase_if(a, is_digit);
    std::erase_if(b, is_digit);
    return equals_nocase(a, b);
  }

  void check_attributes() {
    NameSet overridden;
    for (const auto& [name, macro] : config_.macros()) {
      if (const auto rest = after_slot_prefix(without_subsystem(name))) overridden.emplace(*rest);
    }
    for (const auto& [name, origin] : vocabulary_.attributes()) {
      if (!origin.is_set() || config_.find(name) || overridden.contains(name) ||
          !origin.used_template.empty())
        continue;
      add(Severity::note, Kind::other, origin,
          fmt::format("{} is listed for publishing, but not defined", excerpt(name)));
    }
  }

  const Config& config_;
  Vocabulary vocabulary_;
  StringList daemons_ = split(config_.value("DAEMON_LIST").value_or(""));
  Usage usage_;
  Expander expander_{config_, &usage_};
  std::size_t suggestions_ = 0;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> check_names(const Config& config) { return NameChecker(config).run(); }

}  // namespace startd::config
