// A job's arguments and environment, in HTCondor's first (V1) and second (V2) notation.
#include <map>

#include "probes/base/text.h"
#include "slots/classad/functions.h"

namespace startd::classad {
namespace {

constexpr std::string_view kWordSeparators = " \t\r\n";
constexpr std::size_t kStepsPerWord = 12;

using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::optional<std::string>>;

bool separates_words(char c) { return kWordSeparators.find(c) != std::string_view::npos; }

// V2: white space parts the words, single quotes protect it, and two of them inside quotes are one.
std::optional<Words> parse_words(std::string_view text, Evaluator& evaluator) {
  Words words;
  bool in_word = false;
  bool in_quotes = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (!in_quotes && separates_words(text[i])) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) {
      if (!evaluator.spend(kStepsPerWord)) return std::nullopt;
      words.emplace_back();
    }
    if (text[i] != '\'') {
      words.back() += text[i];
    } else if (in_quotes && text.substr(i + 1).starts_with('\'')) {
      words.back() += text[++i];
    } else {
      in_quotes = !in_quotes;
    }
  }
  return in_quotes ? std::nullopt : std::optional(std::move(words));
}

// Quotes go around each run of characters that needs them.
std::string format_words(const Words& words) {
  std::string text;
  for (const std::string& word : words) {
    if (!text.empty()) text += ' ';
    if (word.empty()) text += "''";
    bool in_quotes = false;
    for (const char c : word) {
      const bool needs_quotes = separates_words(c) || c == '\'';
      if (std::exchange(in_quotes, needs_quotes) != needs_quotes) text += '\'';
      text.append(c == '\'' ? 2 : 1, c);
    }
    if (in_quotes) text += '\'';
  }
  return text;
}

bool assign_all(const Words& assignments, Variables& variables) {
  for (const std::string& assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string::npos) {
      // A $$() macro, which the schedd replaces by assignments later.
      if (assignment.find("$$") == std::string::npos) return false;
      variables[assignment].reset();
    } else {
      if (equals == 0) return false;
      variables[assignment.substr(0, equals)] = assignment.substr(equals + 1);
    }
  }
  return true;
}

std::string format_variables(const Variables& variables) {
  Words words;
  for (const auto& [name, value] : variables) words.push_back(value ? name + '=' + *value : name);
  return format_words(words);
}

// V1 parts its assignments with semicolons, unless it starts with another such mark.
Value upgrade_environment(const Call& call) {
  if (!call[0].text()) return Value::error();
  const std::string& text = *call[0].text();
  const bool names_mark =
      !text.empty() && std::string_view("!#$%&*+,-/:;<>?@^`|~\x1f").find(text[0]) != std::string_view::npos;
  Words assignments = call.split(text, std::string{names_mark ? text[0] : ';', '\n'}, Padding::kept);
  for (std::string& assignment : assignments)
    assignment.erase(0, assignment.find_first_not_of(kWordSeparators));
  std::erase(assignments, "");
  Variables variables;
  return assign_all(assignments, variables) ? Value(format_variables(variables)) : Value::error();
}

Value merge_environments(const Call& call) {
  Variables variables;
  for (const Value& environment : call.values) {
    if (environment.is_undefined()) continue;
    const auto assignments =
        environment.text() ? parse_words(*environment.text(), call.evaluator) : std::nullopt;
    if (!assignments || !assign_all(*assignments, variables)) return Value::error();
  }
  return format_variables(variables);
}

bool wants_notation(const Call& call, int version) {
  return (call.size() == 2 ? call[1] : Value(2)) == Value(version);
}

Value arguments_to_list(const Call& call) {
  if (!call[0].text()) return Value::error();
  if (wants_notation(call, 1))
    return list_of_strings(call.split(*call[0].text(), kWordSeparators, Padding::kept));
  auto words = wants_notation(call, 2) ? parse_words(*call[0].text(), call.evaluator) : std::nullopt;
  return words ? list_of_strings(*std::move(words)) : Value::error();
}

Value list_to_arguments(const Call& call) {
  const bool is_v1 = wants_notation(call, 1);
  if (!call[0].list() || (!is_v1 && !wants_notation(call, 2))) return Value::error();
  Words words;
  for (const Value& item : call.items(call[0])) {
    if (!item.text() || (is_v1 && item.text()->find_first_of(kWordSeparators) != std::string::npos))
      return Value::error();
    if (!is_v1 || !words.empty() || !item.text()->empty()) words.push_back(*item.text());
  }
  return is_v1 ? join(words, " ") : format_words(words);
}

constexpr Function kEnvironmentFunctions[] = {
    {"envV1ToV2", 1, 1, Arguments::defined, upgrade_environment},
    {"mergeEnvironment", 0, kAnyNumber, Arguments::evaluated, merge_environments},
    {"argsToList", 1, 2, Arguments::evaluated, arguments_to_list},
    {"listToArgs", 1, 2, Arguments::evaluated, list_to_arguments},
};

}  // namespace

std::span<const Function> environment_functions() { return kEnvironmentFunctions; }

}  // namespace startd::classad
