#include "slots/settings/reference.h"

#include "slots/settings/foreign_knobs.h"
#include "slots/settings/knob.h"
#include "slots/settings/restrictions.h"

namespace startd::config {
namespace {

// As code in a table cell, where a bar would end the cell.
std::string code_cell(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped += c == '|' ? "\\|" : std::string(1, c);
  return escaped.empty() ? "" : "`" + escaped + "`";
}

std::string code_list(std::string_view words) { return "`" + join(split(words, " /"), "`, `") + "`"; }

std::string type_name(const KnobType& type) {
  switch (type.syntax) {
    case KnobType::Syntax::boolean: return "boolean";
    case KnobType::Syntax::integer: return "integer";
    case KnobType::Syntax::number: return "number";
    case KnobType::Syntax::seconds: return "seconds";
    case KnobType::Syntax::period: return "seconds, or with `s`, `m` or `h`";
    case KnobType::Syntax::size:
      return type.unit == kMiB ? "size in MiB" : type.unit == kKiB ? "size in KiB" : "size in bytes";
    case KnobType::Syntax::text:
    case KnobType::Syntax::clearable_text: return "text";
    case KnobType::Syntax::list: return "list";
    case KnobType::Syntax::choice: return code_list(type.choices);
    case KnobType::Syntax::expression: return "expression";
    case KnobType::Syntax::text_or_expression: return "list or expression";
    case KnobType::Syntax::arguments: return "arguments";
    case KnobType::Syntax::environment: return "environment";
  }
  return "";
}

std::string section_table(const KnobSection& section) {
  std::string text = fmt::format("\n## {}\n\n", section.title);
  if (!section.introduction.empty()) text += fmt::format("{}\n\n", section.introduction);
  text += "| Knob | Type | Default | Meaning |\n|---|---|---|---|\n";
  for (const Knob& knob : section.knobs) {
    const std::string other =
        knob.preferred.empty() ? "" : fmt::format(" `{}` wins if it is set.", knob.preferred);
    text += fmt::format("| `{}` | {} | {} | {}{} |\n", knob.name, type_name(knob.type),
                        code_cell(knob.initial.text), knob.help, other);
  }
  return text;
}

std::string restriction_table() {
  std::string text =
      "\n## Restrictions that turn jobs away\n\nThe agent cannot apply these. A job that one would apply to "
      "does not start here, and `agent config --check` says so.\n\n| Knobs | Why |\n|---|---|\n";
  for (const Restriction& restriction : restrictions())
    text += fmt::format("| {} | {} |\n", code_list(restriction.patterns), restriction.lack);
  return text;
}

std::string ignored_table() {
  std::string text =
      "\n## Not honoured\n\n`agent config --check` reports these, unless the value says what the agent does "
      "anyway or the feature is turned off.\n\n| Knobs | Reported as | Effect |\n|---|---|---|\n";
  for (const IgnoredKnobs& knobs : ignored_knobs()) {
    std::string effect;
    for (const char c : knobs.consequence) effect += c == '<' ? "\\<" : std::string(1, c);
    text += fmt::format("| {} | {} | {} |\n", code_list(knobs.patterns),
                        knobs.weight == IgnoredKnobs::Weight::warning ? "warning" : "note", effect);
  }
  text += "\n## Without bearing\n\nThese are not reported.\n\n| Knobs | Why |\n|---|---|\n";
  for (const KnobsWithoutBearing& knobs : knobs_without_bearing())
    text += fmt::format("| {} | {} |\n", code_list(knobs.patterns), knobs.reason);
  return text;
}

}  // namespace

std::string knob_reference() {
  std::string text =
      "# Knobs\n\n"
      "Every knob that the agent honours. [Configuration](configuration.md) describes the language and the "
      "types.\n"
      "`agent config --reference` prints this page from the tables in the source.\n";
  for (const KnobSection& section : knob_sections()) text += section_table(section);
  return text + restriction_table() + ignored_table();
}

}  // namespace startd::config
