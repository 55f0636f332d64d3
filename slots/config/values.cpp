#include "slots/config/values.h"

#include <algorithm>

#include "probes/base/text.h"
#include "slots/classad/evaluate.h"

namespace startd::config {

std::optional<classad::Value> constant_value(std::string_view text) {
  const Result<classad::Expr> expr = classad::parse_expr(text);
  if (!expr) return std::nullopt;
  return classad::evaluate(*expr);
}

std::optional<std::int64_t> to_integer(std::string_view text) {
  if (const auto plain = parse_integer(text)) return plain;
  return constant_value(text).value_or(classad::Value()).integer();
}

std::optional<double> to_real(std::string_view text) {
  if (const auto plain = parse_real(text)) return plain;
  return constant_value(text).value_or(classad::Value()).real();
}

std::optional<bool> to_boolean(std::string_view text) {
  for (const std::string_view word : {"true", "yes", "t"}) {
    if (equals_nocase(text, word)) return true;
  }
  for (const std::string_view word : {"false", "no", "f"}) {
    if (equals_nocase(text, word)) return false;
  }
  return constant_value(text).value_or(classad::Value()).boolean();
}

std::string shortened(std::string_view text) {
  constexpr std::size_t kMaxShown = 120;
  std::string start(text.substr(0, kMaxShown));
  std::replace_if(start.begin(), start.end(), is_space, ' ');
  return printable(start) + (text.size() > kMaxShown ? "..." : "");
}

std::string typography_hint(std::string_view text) {
  constexpr std::size_t kShown = 4;
  std::string bytes;
  const auto is_ascii = [](char c) { return static_cast<unsigned char>(c) < 128; };
  text.remove_prefix(std::ranges::find_if_not(text, is_ascii) - text.begin());
  for (const char c : text.substr(0, kShown)) {
    if (is_ascii(c)) break;
    bytes += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  }
  return bytes.empty() ? ""
                       : fmt::format("; it has {}, so look for a typographic quote, dash or space", bytes);
}

std::string excerpt(std::string_view text) { return "'" + shortened(text) + "'"; }

}  // namespace startd::config
