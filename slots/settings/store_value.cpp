#include <algorithm>
#include <type_traits>

#include "probes/base/arguments.h"
#include "slots/config/names.h"
#include "slots/config/values.h"
#include "slots/settings/knob_reader.h"

namespace startd::config {
namespace {

std::optional<std::int64_t> size_in(std::string_view text, std::int64_t unit) {
  if (is_letter(text.back())) {
    if (const Result<std::int64_t> bytes = parse_size(text, unit)) return *bytes / unit;
  }
  return to_integer(text);
}

std::optional<std::int64_t> period_seconds(std::string_view text) {
  // HTCondor goes by the unit's first letter, so "5min" is five minutes.
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string_view word = trim(text.substr(digits));
  const char suffix = matches_any("s sec* m min* h hr hrs hour*", word) ? to_lower(word.front()) : '\0';
  const std::int64_t unit = suffix == 's' ? 1 : suffix == 'm' ? 60 : suffix == 'h' ? 3600 : 0;
  if (unit == 0) return to_integer(text);
  const std::optional<std::int64_t> count = parse_integer(text.substr(0, digits));
  std::int64_t seconds = 0;
  if (!count || __builtin_mul_overflow(*count, unit, &seconds)) return std::nullopt;
  return seconds;
}

Result<std::int64_t> read_integer(const KnobType& type, std::string_view text) {
  std::optional<std::int64_t> number;
  std::string_view expected = "an integer";
  if (type.syntax == KnobType::Syntax::size) {
    number = size_in(text, type.unit);
    expected = "a size such as 4096 or 4G";
  } else if (type.syntax == KnobType::Syntax::period) {
    number = period_seconds(text);
    expected = "a time such as 90, 5m or 1h";
  } else {
    number = to_integer(text);
  }
  if (!number) return fail("which is not {}", expected);
  if (*number < type.min) return fail("but it must be at least {}", type.min);
  if (*number > type.max) return fail("but it must be at most {}", type.max);
  return *number;
}

Result<int> read_choice(const KnobType& type, std::string_view text) {
  std::string_view word = text;
  if (const auto flag = type.choices.starts_with("false true") ? to_boolean(text) : std::nullopt) {
    word = *flag ? "true" : "false";
  }
  int index = 0;
  for (const std::string& choice : split(type.choices)) {
    for (const std::string& name : split(choice, "/")) {
      if (equals_nocase(name, word)) return index;
    }
    ++index;
  }
  return fail("which is not one of {}", join(split(type.choices, " /"), ", "));
}

Result<classad::Expr> read_expression(const KnobType& type, const std::string& text) {
  Result<classad::Expr> expr = classad::parse_expr(text);
  if (expr) return expr;
  if (type.syntax == KnobType::Syntax::text_or_expression &&
      text.find_first_of("\"(#") == std::string::npos) {
    return classad::Expr(text);
  }
  return fail("which is not an expression ({})", expr.error().message);
}

Result<StringList> read_list(const KnobType& type, std::string_view text) {
  if (type.syntax == KnobType::Syntax::arguments)
    return in_context("which is not valid", split_arguments(text));
  if (type.syntax != KnobType::Syntax::environment) return split(text);
  return to_assignments(TRY(in_context("which is not valid", split_environment(text))));
}

Result<std::vector<int>> read_ids(std::string_view text) {
  std::vector<int> ids;
  for (const std::string& item : split(text)) {
    const Result<std::int64_t> id = read_integer({KnobType::Syntax::integer, 1}, item);
    if (!id) return fail("which is not a list of slot ids");
    ids.push_back(static_cast<int>(*id));
  }
  return ids;
}

template <typename T>
Result<T> read_as(const KnobType& type, const Setting& setting) {
  const std::string& text = setting.text;
  if constexpr (std::is_same_v<T, bool>) {
    if (const auto flag = to_boolean(text)) return *flag;
    return fail("which is neither true nor false");
  } else if constexpr (std::is_same_v<T, double>) {
    const std::optional<double> number = to_real(text);
    if (number && *number >= static_cast<double>(type.min)) return *number;
    return fail("which is not a number of at least {}", type.min);
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<T>(TRY(read_choice(type, text)));
  } else if constexpr (std::is_same_v<T, std::string>) {
    return text;
  } else if constexpr (std::is_same_v<T, Folder>) {
    return Folder{text, setting.origin.is_set()};
  } else if constexpr (std::is_same_v<T, StringList>) {
    return read_list(type, text);
  } else if constexpr (std::is_same_v<T, std::vector<int>>) {
    return read_ids(text);
  } else if constexpr (std::is_same_v<T, classad::Expr> || std::is_same_v<T, OptionalExpr>) {
    return T(TRY(read_expression(type, text)));
  } else {
    return T(TRY(read_integer(type, text)));
  }
}

}  // namespace

Result<> store_value(const KnobType& type, const Setting& setting, KnobField field) {
  return std::visit(
      [&]<typename T>(T* place) -> Result<> {
        *place = TRY(read_as<T>(type, setting));
        return {};
      },
      field);
}

}  // namespace startd::config
