// Regular expressions.
#include "probes/base/text.h"
#include "slots/classad/functions.h"
#include "slots/classad/regex.h"

namespace startd::classad {
namespace {

Value outcome_value(Regex::Outcome outcome) {
  return outcome == Regex::Outcome::failed ? Value::error() : Value(outcome == Regex::Outcome::found);
}

Value pattern_matches(const Call& call) {
  if (!call.all_are(Value::Type::string)) return Value::error();
  auto regex = Regex::compile(*call[0].text(), call.text_or(2, ""), call.evaluator);
  return regex ? outcome_value(regex->search(*call[1].text())) : Value::error();
}

// As in HTCondor 25, a bad pattern matches no item rather than being an error.
Value pattern_matches_item(const Call& call) {
  if (!call[0].text() || !call[1].list() || (call.size() == 3 && !call[2].text())) return Value::error();
  auto regex = Regex::compile(*call[0].text(), call.text_or(2, ""), call.evaluator);
  Value result = false;
  for (const Value& item : call.items(call[1])) {
    if (item.is_undefined()) {
      result = item;
    } else if (!item.text()) {
      return Value::error();
    } else if (const auto outcome = regex ? regex->search(*item.text()) : Regex::Outcome::absent;
               outcome != Regex::Outcome::absent) {
      return outcome_value(outcome);
    }
  }
  return result;
}

Value pattern_matches_entry(const Call& call) {
  if (!call.all_are(Value::Type::string)) return Value::error();
  auto regex = Regex::compile(*call[0].text(), to_lower(call.text_or(3, "")), call.evaluator);
  if (!regex) return Value::error();
  const std::vector<std::string> entries = call.split(*call[1].text(), call.text_or(2, ", "));
  for (const std::string& entry : entries) {
    if (const auto outcome = regex->search(entry); outcome != Regex::Outcome::absent)
      return outcome_value(outcome);
  }
  return entries.empty() ? Value() : Value(false);
}

// The option f keeps the text around a match, and g goes on after the first.
Value substitute(const Call& call, std::string_view implied_options) {
  if (!call.all_are(Value::Type::string)) return Value::error();
  const std::string options = std::string(call.text_or(3, "")).append(implied_options);
  const bool keeps_rest = options.find('f') != std::string::npos;
  const bool repeats = options.find('g') != std::string::npos;
  auto regex = Regex::compile(*call[0].text(), options, call.evaluator);
  if (!regex) return Value::error();
  const std::string_view subject = *call[1].text();
  std::string result;
  std::size_t done = 0;
  bool was_empty = false;
  do {
    const Regex::Outcome outcome = regex->search(subject, done, was_empty);
    if (outcome == Regex::Outcome::failed) return Value::error();
    if (outcome == Regex::Outcome::absent) break;
    const std::string_view match = regex->group(0);
    const std::size_t start = match.data() - subject.data();
    if (keeps_rest) result += subject.substr(done, start - done);
    if (!regex->expand(*call[2].text(), result)) return Value::error();
    done = start + match.size();
    was_empty = match.empty();
  } while (repeats);
  if (keeps_rest) result += subject.substr(done);
  return result;
}

constexpr Function kRegexFunctions[] = {
    {"regexp", 2, 3, Arguments::strict, pattern_matches},
    {"regexpMember", 2, 3, Arguments::strict, pattern_matches_item},
    {"stringList_regexpMember", 2, 4, Arguments::evaluated, pattern_matches_entry},
    {"regexps", 3, 4, Arguments::strict, [](const Call& call) { return substitute(call, ""); }},
    {"replace", 3, 4, Arguments::strict, [](const Call& call) { return substitute(call, "f"); }},
    {"replaceAll", 3, 4, Arguments::strict, [](const Call& call) { return substitute(call, "fg"); }},
};

}  // namespace

std::span<const Function> regex_functions() { return kRegexFunctions; }

}  // namespace startd::classad
