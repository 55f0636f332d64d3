#include "probes/base/arguments.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "probes/base/text.h"

namespace startd {
namespace {

constexpr std::string_view kWordSeparators = " \t\r\n";
constexpr std::string_view kOtherDelimiters = "!#$%&*+,-/:;<>?@^`|~\x1F";

// Appends the text between the quote at `start` and its partner, where a doubled quote stands for itself.
// Returns the position of the closing quote.
Result<std::size_t> unquote(std::string_view text, std::size_t start, std::string& out) {
  const char quote = text[start];
  for (std::size_t i = start + 1; i < text.size(); ++i) {
    if (text[i] == quote && (++i == text.size() || text[i] != quote)) return i - 1;
    out += text[i];
  }
  return fail("the quote at character {} is never closed", start + 1);
}

bool is_double_quoted(std::string_view text) { return trim(text).starts_with('"'); }

Result<std::string> without_double_quotes(std::string_view text) {
  text = trim(text);
  std::string inner;
  const std::size_t end = TRY(unquote(text, 0, inner));
  if (end + 1 != text.size()) {
    return fail("text follows the double quote at character {}; write \"\" for a literal one", end + 1);
  }
  return inner;
}

Result<> assign(Environment& environment, std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  if (equals == 0) return fail("a value has no variable name before its '='");
  if (equals == std::string_view::npos) return fail("'{}' lacks '=' and a value", printable(assignment));
  environment[std::string(assignment.substr(0, equals))] = assignment.substr(equals + 1);
  return {};
}

}  // namespace

std::vector<std::string> split_old_arguments(std::string_view text) { return split(text, kWordSeparators); }

Result<std::vector<std::string>> split_new_arguments(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (kWordSeparators.find(text[i]) != std::string_view::npos) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (text[i] == '\'') {
      i = TRY(unquote(text, i, words.back()));
    } else {
      words.back() += text[i];
    }
  }
  return words;
}

Result<std::vector<std::string>> split_arguments(std::string_view text) {
  if (!is_double_quoted(text)) return split_old_arguments(text);
  return split_new_arguments(TRY(without_double_quotes(text)));
}

Result<Environment> split_old_environment(std::string_view text, char delimiter) {
  if (!text.empty() && kOtherDelimiters.find(text[0]) != std::string_view::npos) delimiter = text[0];
  const std::string ends{delimiter, '\n'};
  Environment environment;
  // White space before a name is dropped; after a value it is part of the value.
  for (std::size_t start = 0; (start = text.find_first_not_of(kWordSeparators, start)) < text.size();) {
    const std::size_t end = std::min(text.find_first_of(ends, start), text.size());
    if (end > start) TRY(assign(environment, text.substr(start, end - start)));
    start = end + 1;
  }
  return environment;
}

Result<Environment> split_new_environment(std::string_view text) {
  Environment environment;
  const std::vector<std::string> words = TRY(split_new_arguments(text));
  for (const std::string& word : words) TRY(assign(environment, word));
  return environment;
}

Result<Environment> split_environment(std::string_view text) {
  if (!is_double_quoted(text)) return split_old_environment(text);
  return split_new_environment(TRY(without_double_quotes(text)));
}

std::vector<std::string> to_assignments(const Environment& environment) {
  std::vector<std::string> assignments;
  assignments.reserve(environment.size());
  for (const auto& [name, value] : environment) assignments.push_back(fmt::format("{}={}", name, value));
  return assignments;
}

std::vector<char*> exec_array(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals != std::string_view::npos)
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

}  // namespace startd
