// The syntax of macro calls: `$(NAME)`, `$(NAME:default)` and `$FUNCTION(arguments)`. Linear in the text.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

namespace startd::config {

// The views point into the scanned text.
struct MacroCall {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::string_view function;  // empty for `$(...)`
  std::string_view body;
};

// The outermost calls, from left to right. `$$(...)` is not one, nor is an unknown function or an open call.
std::vector<MacroCall> find_macro_calls(std::string_view text);

struct SplitText {
  std::string_view first;
  std::optional<std::string_view> rest;
};

// Splits at the first separator that stands outside brackets.
SplitText split_outside_brackets(std::string_view text, char separator);

bool is_macro_name_character(char c);
bool is_macro_name(std::string_view text);

}  // namespace startd::config
