// Making, cutting and comparing strings.
#include <algorithm>

#include "probes/base/text.h"
#include "slots/classad/convert.h"
#include "slots/classad/functions.h"

namespace startd::classad {
namespace {

Value concatenate(const Call& call) {
  std::string result;
  for (const Value& value : call.values) {
    const auto text = call.to_text(value);
    if (!text) return value;
    result += *text;
  }
  return result;
}

// Undefined parts are left out, and the result is undefined only if nothing else is there.
Value joined(const Call& call, const Value& separator, std::span<const Value> parts) {
  if (separator.is_error()) return Value::error();
  const std::string between = call.to_text(separator).value_or("");
  bool any_undefined = separator.is_undefined();
  bool any_defined = false;
  std::string result;
  for (const Value& part : parts) {
    any_undefined |= part.is_undefined();
    if (part.is_undefined()) continue;
    const auto text = call.to_text(part);
    if (!text || !call.evaluator.spend_bytes(between.size())) return Value::error();
    if (!result.empty()) result += between;
    result += *text;
    any_defined = true;
  }
  return any_undefined && !any_defined ? Value() : Value(std::move(result));
}

Value join_parts(const Call& call) {
  if (call.size() == 0) return "";
  if (call.size() == 1 && call[0].list()) return joined(call, "", call.items(call[0]));
  if (call.size() == 2 && call[1].list()) return joined(call, call[0], call.items(call[1]));
  return joined(call, call[0], std::span(call.values).subspan(1));
}

Value change_case(const Call& call, std::string (*change)(std::string_view)) {
  const auto text = call.to_text(call[0]);
  return text ? Value(change(*text)) : Value::error();
}

// A negative offset counts from the end, and a negative length leaves that much off the end.
Value substring(const Call& call) {
  const auto is_integer = [](const Value& value) { return value.type() == Value::Type::integer; };
  if (!call[0].text() || !std::all_of(call.values.begin() + 1, call.values.end(), is_integer))
    return Value::error();
  const std::string& text = *call[0].text();
  const std::int64_t size = std::ssize(text);
  const std::int64_t offset = narrowed(*call[1].integer());
  const std::int64_t start = std::clamp<std::int64_t>(offset < 0 ? size + offset : offset, 0, size);
  const std::int64_t length = call.size() == 3 ? narrowed(*call[2].integer()) : size;
  const std::int64_t end = std::clamp(length < 0 ? size + length : start + length, start, size);
  return text.substr(start, end - start);
}

Value size_of(const Call& call) {
  if (call[0].text()) return std::int64_t{std::ssize(*call[0].text())};
  if (call[0].list()) return std::int64_t{std::ssize(*call[0].list())};
  if (!call[0].ad()) return Value::error();
  const std::size_t size = call[0].ad()->size();
  call.evaluator.spend(size);
  return static_cast<std::int64_t>(size);
}

// A separator other than white space that comes again, with no piece since the last, gives an empty piece.
Value split_text(const Call& call) {
  constexpr std::size_t kStepsPerPiece = 12;
  if (!call.all_are(Value::Type::string)) return Value::error();
  const CharacterSet is_separator(call.text_or(1, ", \t"));
  std::vector<std::string> pieces;
  std::string piece;
  std::optional<char> last_mark;
  for (const char c : *call[0].text()) {
    if (!is_separator(c)) {
      piece += c;
      continue;
    }
    if (!call.evaluator.spend(kStepsPerPiece)) return Value::error();
    if (!piece.empty() || c == last_mark) pieces.push_back(std::exchange(piece, {}));
    if (!is_space(c)) last_mark = c;
  }
  if (!piece.empty()) pieces.push_back(std::move(piece));
  return list_of_strings(std::move(pieces));
}

template <bool bare_name_is_host>
Value split_at_sign(const Call& call) {
  const std::string* text = call[0].text();
  if (!text) return Value::error();
  const std::size_t at = text->find('@');
  if (at != std::string::npos) return list_of_strings({text->substr(0, at), text->substr(at + 1)});
  return bare_name_is_host ? list_of_strings({"", *text}) : list_of_strings({*text, ""});
}

int sign_of(int order) { return (order > 0) - (order < 0); }
int exact_order(const std::string& a, const std::string& b) { return sign_of(a.compare(b)); }
int caseless_order(const std::string& a, const std::string& b) { return sign_of(compare_nocase(a, b)); }

struct DigitRun {
  DigitRun(const std::string& text, std::size_t start) {
    while (is_digit(text[start + length])) ++length;
    while (leading_zeros + 1 < length && text[start + leading_zeros] == '0') ++leading_zeros;
  }
  int length = 0;
  int leading_zeros = 0;
};

// Runs of digits compare as numbers, and those with leading zeros as fractions, like strverscmp().
int version_order(const std::string& a, const std::string& b) {
  const std::size_t differs = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
  const int by_character = static_cast<signed char>(a[differs]) - static_cast<signed char>(b[differs]);
  std::size_t start = differs;
  while (start > 0 && is_digit(a[start - 1])) --start;
  const DigitRun left(a, start);
  const DigitRun right(b, start);
  if (left.length == 0 || right.length == 0) return by_character;
  if (left.leading_zeros != right.leading_zeros) return right.leading_zeros - left.leading_zeros;
  return left.leading_zeros == 0 && left.length != right.length ? left.length - right.length : by_character;
}

template <int (*order)(const std::string&, const std::string&)>
Value compare_texts(const Call& call) {
  const auto a = call.to_text(call[0]);
  const auto b = call.to_text(call[1]);
  return a && b ? Value(order(*a, *b)) : Value::error();
}

template <Operator op>
Value compare_versions(const Call& call) {
  return apply(op, compare_texts<version_order>(call), 0);
}

Value version_in_range(const Call& call) {
  if (call[1].is_undefined() || call[2].is_undefined()) return {};
  const auto version = call.to_text(call[0]);
  const auto lowest = call.to_text(call[1]);
  const auto highest = call.to_text(call[2]);
  if (!version || !lowest || !highest) return Value::error();
  return version_order(*lowest, *version) <= 0 && version_order(*version, *highest) <= 0;
}

constexpr Function kStringFunctions[] = {
    {"string", 1, 1, Arguments::defined, [](const Call& call) { return or_error(call.to_text(call[0])); }},
    {"strcat", 0, kAnyNumber, Arguments::evaluated, concatenate},
    {"join", 0, kAnyNumber, Arguments::evaluated, join_parts},
    {"toUpper", 1, 1, Arguments::defined, [](const Call& call) { return change_case(call, to_upper); }},
    {"toLower", 1, 1, Arguments::defined, [](const Call& call) { return change_case(call, to_lower); }},
    {"substr", 2, 3, Arguments::defined, substring},
    {"size", 1, 1, Arguments::defined, size_of},
    {"split", 1, 2, Arguments::evaluated, split_text},
    {"splitUserName", 1, 1, Arguments::evaluated, split_at_sign<false>},
    {"splitSlotName", 1, 1, Arguments::evaluated, split_at_sign<true>},
    {"strcmp", 2, 2, Arguments::defined, compare_texts<exact_order>},
    {"stricmp", 2, 2, Arguments::defined, compare_texts<caseless_order>},
    {"versioncmp", 2, 2, Arguments::defined, compare_texts<version_order>},
    {"versionLT", 2, 2, Arguments::defined, compare_versions<Operator::less>},
    {"versionLE", 2, 2, Arguments::defined, compare_versions<Operator::less_equal>},
    {"versionEQ", 2, 2, Arguments::defined, compare_versions<Operator::equal>},
    {"versionGE", 2, 2, Arguments::defined, compare_versions<Operator::greater_equal>},
    {"versionGT", 2, 2, Arguments::defined, compare_versions<Operator::greater>},
    {"version_in_range", 3, 3, Arguments::evaluated, version_in_range},
};

}  // namespace

std::span<const Function> string_functions() { return kStringFunctions; }

}  // namespace startd::classad
