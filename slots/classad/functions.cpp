#include "slots/classad/functions.h"

#include <algorithm>

#include "probes/base/text.h"
#include "slots/classad/convert.h"

namespace startd::classad {

bool Call::any_is(Value::Type type) const {
  return std::any_of(values.begin(), values.end(), [&](const Value& value) { return value.type() == type; });
}

bool Call::all_are(Value::Type type) const {
  return std::all_of(values.begin(), values.end(), [&](const Value& value) { return value.type() == type; });
}

std::string_view Call::text_or(std::size_t index, std::string_view fallback) const {
  return index < values.size() && values[index].text() ? *values[index].text() : fallback;
}

std::optional<std::string> Call::to_text(const Value& value) const {
  if (!evaluator.spend(0) || !evaluator.spend_bytes(weight_of(Expr(value)))) return std::nullopt;
  auto text = classad::to_text(value);
  // Escapes can make it several times longer than its weight.
  if (text && !value.text()) evaluator.spend_bytes(text->size());
  return text;
}

std::vector<std::string> Call::split(std::string_view text, std::string_view separators,
                                     Padding padding) const {
  const CharacterSet is_separator(separators);
  std::vector<std::string> pieces;
  while (!text.empty() && evaluator.spend(sizeof(std::string) / kBytesPerStep)) {
    const std::size_t length = std::find_if(text.begin(), text.end(), is_separator) - text.begin();
    const std::string_view piece =
        padding == Padding::kept ? text.substr(0, length) : trim(text.substr(0, length));
    if (!piece.empty()) pieces.emplace_back(piece);
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return pieces;
}

const Function* find_function(std::string_view name) {
  for (const auto family :
       {scope_functions, number_functions, string_functions, list_functions, string_list_functions,
        regex_functions, time_functions, environment_functions, user_functions}) {
    for (const Function& function : family()) {
      if (equals_nocase(function.name, name)) return &function;
    }
  }
  return nullptr;
}

Value list_of_strings(std::vector<std::string> strings) {
  std::vector<Expr> items;
  items.reserve(strings.size());
  for (std::string& text : strings) items.emplace_back(std::move(text));
  return Value(std::move(items));
}

}  // namespace startd::classad
