#include "slots/config/conditions.h"

#include <algorithm>

#include "probes/base/version.h"
#include "slots/config/templates.h"
#include "slots/config/values.h"

namespace startd::config {
namespace {

// What follows the keyword, if the text starts with that whole word.
std::optional<std::string_view> after_keyword(std::string_view text, std::string_view keyword) {
  if (!starts_with_nocase(text, keyword)) return std::nullopt;
  text.remove_prefix(keyword.size());
  if (!text.empty() && is_macro_name_character(text.front())) return std::nullopt;
  return trim(text);
}

std::optional<bool> literal_condition(std::string_view text) {
  if (const auto number = parse_real(text)) return *number != 0;
  return std::all_of(text.begin(), text.end(), is_letter) ? to_boolean(text) : std::nullopt;
}

// Our version against one such as "8.6" or "23.9.6", in as many parts as that has.
Result<int> compare_version(std::string_view text) {
  if (starts_with_nocase(text, "v")) text.remove_prefix(1);
  const std::vector<std::string> ours = split(kCondorShortVersion, ".");
  const std::vector<std::string> theirs = split(text, ".");
  const bool numeric =
      std::all_of(theirs.begin(), theirs.end(), [](const auto& part) { return parse_integer(part); });
  if (!numeric || theirs.size() < 2 || theirs.size() > ours.size()) {
    return fail("{} is not a version such as 24.0 or 24.0.3", excerpt(text));
  }
  for (std::size_t i = 0; i < theirs.size(); ++i) {
    const std::int64_t our_part = *parse_integer(ours[i]);
    const std::int64_t their_part = *parse_integer(theirs[i]);
    if (our_part != their_part) return our_part < their_part ? -1 : 1;
  }
  return 0;
}

Result<bool> version_holds(std::string_view test) {
  const std::string_view comparison = test.substr(0, test.find_first_not_of("<=>!"));
  const int order = TRY(compare_version(trim(test.substr(comparison.size()))));
  if (comparison == "==" || comparison == "=") return order == 0;
  if (comparison == "!=") return order != 0;
  if (comparison == ">=") return order >= 0;
  if (comparison == "<=") return order <= 0;
  if (comparison == ">") return order > 0;
  if (comparison == "<") return order < 0;
  return fail("'version' needs a comparison such as >=");
}

}  // namespace

Result<bool> Conditions::take(const Line& line) {
  if (const auto condition = after_keyword(line.text, "if")) {
    const State state = !active() ? State::done : TRY(holds(*condition)) ? State::taking : State::seeking;
    open_.push_back({state, line.number});
  } else if (const auto other = after_keyword(line.text, "elif")) {
    TRY(next_branch(false, *other));
  } else if (const auto rest = after_keyword(line.text, "else")) {
    if (after_keyword(*rest, "if")) return fail("write 'elif' instead of 'else if'");
    TRY(next_branch(true, ""));
  } else if (after_keyword(line.text, "endif")) {
    if (open_.empty()) return fail("'endif' without 'if'");
    open_.pop_back();
  } else {
    return false;
  }
  return true;
}

std::optional<int> Conditions::unclosed() const {
  if (open_.empty()) return std::nullopt;
  return open_.back().line;
}

Result<> Conditions::next_branch(bool is_else, std::string_view condition) {
  const std::string_view keyword = is_else ? "else" : "elif";
  if (open_.empty()) return fail("'{}' without 'if'", keyword);
  Block& block = open_.back();
  if (block.has_else) return fail("'{}' after 'else'", keyword);
  block.has_else = is_else;
  if (block.state != State::seeking) {
    block.state = State::done;
  } else if (is_else || TRY(holds(condition))) {
    block.state = State::taking;
  }
  return {};
}

Result<bool> Conditions::holds(std::string_view condition) {
  if (condition.empty()) return fail("the condition is missing");
  const std::string expanded = TRY(expander_.expand(condition));
  std::string_view test = trim(expanded);
  const bool negated = test.starts_with('!');
  if (negated) test = trim(test.substr(1));

  if (test.empty()) return negated;
  if (const auto name = after_keyword(test, "defined")) return TRY(is_defined(*name)) != negated;
  if (const auto comparison = after_keyword(test, "version"))
    return TRY(version_holds(*comparison)) != negated;
  if (const auto literal = literal_condition(test)) return *literal != negated;
  return fail(
      "{} is not a condition; use true, false, a number, 'defined NAME' or 'version >= X.Y', "
      "or put an expression in a macro and test $INT(MACRO)",
      excerpt(test));
}

Result<bool> Conditions::is_defined(std::string_view name) {
  if (name.empty()) return false;
  if (const auto used = after_keyword(name, "use")) {
    const auto [category, item] = split_outside_brackets(*used, ':');
    return is_template(trim(category), trim(item.value_or("")));
  }
  if (literal_condition(name).has_value()) return true;
  if (!is_macro_name(name)) return fail("'defined' takes one name, not {}", excerpt(name));
  expander_.note_use(name);
  const std::optional<Macro> macro = config_.find(name);
  return macro && !macro->raw.empty();
}

}  // namespace startd::config
