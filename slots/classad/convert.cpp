#include "slots/classad/convert.h"

#include <cmath>
#include <cstdlib>
#include <limits>

#include "slots/classad/times.h"

namespace startd::classad {

std::int64_t truncated(double value) {
  return std::fabs(value) < 0x1p63 ? static_cast<std::int64_t>(value)
                                   : std::numeric_limits<std::int64_t>::min();
}

int narrowed(std::int64_t value) { return static_cast<int>(value); }

std::optional<std::int64_t> to_integer(const Value& value) {
  if (value.type() == Value::Type::integer) return value.integer();
  if (const auto time = value.absolute_time()) return time->seconds;
  const auto real = to_real(value);
  return real ? std::optional(truncated(*real)) : std::nullopt;
}

std::optional<double> to_real(const Value& value) {
  if (const std::string* text = value.text()) {
    char* end = nullptr;
    const double number = std::strtod(text->c_str(), &end);
    return end == text->c_str() ? std::nullopt : std::optional(number);
  }
  if (const auto time = value.absolute_time()) return static_cast<double>(time->seconds);
  if (const auto time = value.relative_time()) return static_cast<double>(truncated(time->seconds));
  return value.real();
}

std::optional<std::string> to_text(const Value& value) {
  if (value.is_undefined() || value.is_error()) return std::nullopt;
  if (value.text()) return *value.text();
  if (const auto time = value.absolute_time()) return format_time(*time);
  if (const auto time = value.relative_time()) return format_time(RelativeTime{std::trunc(time->seconds)});
  return value.to_string(Syntax::new_style);
}

}  // namespace startd::classad
