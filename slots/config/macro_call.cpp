#include "slots/config/macro_call.h"

#include <algorithm>

#include "probes/base/text.h"
#include "slots/config/limits.h"
#include "slots/config/macro_functions.h"

namespace startd::config {
namespace {

struct OpenParenthesis {
  std::size_t at = 0;
  std::optional<std::size_t> dollar;  // where the call starts, if it opens one
};

// Walks back from a parenthesis over a function's name to its dollar sign. Dollar signs pair off as `$$`.
std::optional<std::size_t> call_start(std::string_view text, std::size_t parenthesis) {
  std::size_t name = parenthesis;
  while (name > 0 && (is_letter(text[name - 1]) || text[name - 1] == '_')) --name;
  std::size_t dollars = 0;
  while (dollars < name && text[name - dollars - 1] == '$') ++dollars;
  if (dollars % 2 == 0) return std::nullopt;
  const std::string_view function = text.substr(name, parenthesis - name);
  if (!function.empty() && !is_macro_function(function)) return std::nullopt;
  return name - 1;
}

}  // namespace

std::vector<MacroCall> find_macro_calls(std::string_view text) {
  std::vector<MacroCall> calls;
  std::vector<OpenParenthesis> open;
  for (std::size_t i = text.find('$'); i < text.size(); ++i) {
    if (text[i] == '(') open.push_back({i, call_start(text, i)});
    if (text[i] != ')' || open.empty()) continue;
    const auto [at, dollar] = open.back();
    open.pop_back();
    if (!dollar) continue;
    while (!calls.empty() && calls.back().begin > *dollar) calls.pop_back();
    calls.push_back(
        {*dollar, i + 1, text.substr(*dollar + 1, at - *dollar - 1), text.substr(at + 1, i - at - 1)});
  }
  return calls;
}

SplitText split_outside_brackets(std::string_view text, char separator) {
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == separator && depth == 0) return {text.substr(0, i), text.substr(i + 1)};
    if (c == '(' || c == '[' || c == '{') ++depth;
    if ((c == ')' || c == ']' || c == '}') && depth > 0) --depth;
  }
  return {text, std::nullopt};
}

bool is_macro_name_character(char c) {
  return is_letter(c) || is_digit(c) || c == '_' || c == '.' || c == '/';
}

bool is_macro_name(std::string_view text) {
  return !text.empty() && text.size() <= kMaxNameBytes &&
         std::all_of(text.begin(), text.end(), is_macro_name_character);
}

}  // namespace startd::config
