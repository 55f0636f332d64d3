#include "slots/classad/operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <limits>

#include "probes/base/text.h"
#include "slots/classad/convert.h"
#include "slots/classad/times.h"

namespace startd::classad {
namespace {

struct OperatorSyntax {
  std::string_view spelling;
  int precedence;
};

// In the order of Operator.
constexpr std::array<OperatorSyntax, 24> kOperators{{
    {"||", 1},
    {"&&", 2},
    {"|", 3},
    {"^", 4},
    {"&", 5},
    {"==", 6},
    {"!=", 6},
    {"=?=", 6},
    {"=!=", 6},
    {"<", 7},
    {"<=", 7},
    {">", 7},
    {">=", 7},
    {"<<", 8},
    {">>", 8},
    {">>>", 8},
    {"+", 9},
    {"-", 9},
    {"*", 10},
    {"/", 10},
    {"%", 10},
    {"!", kUnaryPrecedence},
    {"~", kUnaryPrecedence},
    {"?:", kPostfixPrecedence},
}};

// Sums and products wrap around, as they do in HTCondor.
std::uint64_t bits(std::int64_t value) { return static_cast<std::uint64_t>(value); }
std::int64_t wrapped(std::uint64_t value) { return static_cast<std::int64_t>(value); }

bool is_whole(const Value& value) {
  return value.type() == Value::Type::integer || value.type() == Value::Type::boolean;
}

// `decisive` is true for || and false for &&.
Value logical(bool decisive, const Value& left, const Value& right) {
  const auto a = left.boolean();
  const auto b = right.boolean();
  if (a == decisive) return decisive;
  if ((!a && !left.is_undefined()) || (!b && !right.is_undefined())) return Value::error();
  if (b == decisive) return decisive;
  return a && b ? Value(!decisive) : Value();
}

Value identity(bool wanted, const Value& left, const Value& right) {
  if (left.type() != right.type()) return !wanted;
  if (left.list() || left.ad()) return Value::error();
  return (left == right) == wanted;
}

std::optional<std::partial_ordering> ordering(const Value& left, const Value& right) {
  if (left.text() && right.text()) return compare_nocase(*left.text(), *right.text()) <=> 0;
  if (is_whole(left) && is_whole(right)) return *left.integer() <=> *right.integer();
  if (left.real() && right.real()) return *left.real() <=> *right.real();
  if (left.type() != right.type()) return std::nullopt;
  if (left.absolute_time()) return left.absolute_time()->seconds <=> right.absolute_time()->seconds;
  if (left.relative_time()) return left.relative_time()->seconds <=> right.relative_time()->seconds;
  return std::nullopt;
}

Value comparison(Operator op, const Value& left, const Value& right) {
  const auto order = ordering(left, right);
  if (!order) return Value::error();
  switch (op) {
    case Operator::equal: return std::is_eq(*order);
    case Operator::not_equal: return std::is_neq(*order);
    case Operator::less: return std::is_lt(*order);
    case Operator::less_equal: return std::is_lteq(*order);
    case Operator::greater: return std::is_gt(*order);
    default: return std::is_gteq(*order);
  }
}

// Counts outside 0 to 63 give what HTCondor 25 gives on x86-64 (operators.cpp).
Value bitwise(Operator op, const Value& left, const Value& right) {
  if (left.type() != Value::Type::integer || right.type() != Value::Type::integer) return Value::error();
  const std::int64_t a = *left.integer();
  const std::int64_t b = *right.integer();
  switch (op) {
    case Operator::bit_or: return a | b;
    case Operator::bit_xor: return a ^ b;
    case Operator::bit_and: return a & b;
    case Operator::shift_left: return wrapped(bits(a) << (b & 63));
    case Operator::shift_right: return a >> (a < 0 ? std::clamp<std::int64_t>(b, 0, 63) : b & 63);
    default: return a < 0 ? wrapped(bits(a) >> 1 >> ((bits(b) - 1) & 63)) : a >> (b & 63);
  }
}

Value integer_arithmetic(Operator op, std::int64_t a, std::int64_t b) {
  using Range = std::numeric_limits<std::int64_t>;
  if (op == Operator::plus) return wrapped(bits(a) + bits(b));
  if (op == Operator::minus) return wrapped(bits(a) - bits(b));
  if (op == Operator::times) return wrapped(bits(a) * bits(b));
  if (b == 0) return Value::error();
  if (a == Range::min() && b == -1) return op == Operator::divide ? Range::max() : 0;
  return op == Operator::divide ? a / b : a % b;
}

Value real_arithmetic(Operator op, double a, double b) {
  if (op == Operator::remainder) return Value::error();
  const double result = op == Operator::plus    ? a + b
                        : op == Operator::minus ? a - b
                        : op == Operator::times ? a * b
                                                : a / b;
  // HTCondor 25 lets negative infinity and NaN through (operators.cpp).
  return std::isinf(result) && result > 0 ? Value::error() : Value(result);
}

Value shifted(AbsoluteTime time, double seconds) {
  time.seconds = wrapped(bits(time.seconds) + bits(truncated(seconds)));
  return time;
}

Value time_sum(Operator op, const Value& left, const Value& right) {
  const bool adds = op == Operator::plus;
  if (const auto span = right.relative_time()) {
    const double seconds = adds ? span->seconds : -span->seconds;
    if (left.absolute_time()) return shifted(*left.absolute_time(), seconds);
    if (left.relative_time()) return or_error(span_of(left.relative_time()->seconds + seconds));
  } else if (const auto moment = right.absolute_time()) {
    if (adds && left.relative_time()) return shifted(*moment, left.relative_time()->seconds);
    if (!adds && left.absolute_time()) {
      const std::int64_t gap = wrapped(bits(left.absolute_time()->seconds) - bits(moment->seconds));
      return or_error(span_of(static_cast<double>(gap)));
    }
  }
  return Value::error();
}

Value time_product(Operator op, const Value& left, const Value& right) {
  if (left.relative_time() && right.is_number()) {
    const double seconds = left.relative_time()->seconds;
    return or_error(span_of(op == Operator::times ? seconds * *right.real() : seconds / *right.real()));
  }
  if (op == Operator::times && left.is_number() && right.relative_time())
    return time_product(op, right, left);
  return Value::error();
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if (is_whole(left) && is_whole(right)) return integer_arithmetic(op, *left.integer(), *right.integer());
  if (left.real() && right.real()) return real_arithmetic(op, *left.real(), *right.real());
  if (op == Operator::plus || op == Operator::minus) return time_sum(op, left, right);
  return op == Operator::remainder ? Value::error() : time_product(op, left, right);
}

Value negated(const Value& operand) {
  switch (operand.type()) {
    case Value::Type::integer: return wrapped(0 - bits(*operand.integer()));
    case Value::Type::real: return -*operand.real();
    case Value::Type::relative_time: return or_error(span_of(-operand.relative_time()->seconds));
    default: return Value::error();
  }
}

}  // namespace

int precedence(Operator op) { return kOperators[static_cast<std::size_t>(op)].precedence; }

std::string_view spelling(Operator op, Syntax syntax) {
  if (syntax == Syntax::new_style && op == Operator::identical) return "is";
  if (syntax == Syntax::new_style && op == Operator::not_identical) return "isnt";
  return kOperators[static_cast<std::size_t>(op)].spelling;
}

std::optional<Operator> leading_operator(std::string_view text) {
  std::optional<Operator> found;
  std::size_t length = 0;
  for (std::size_t i = 0; i < kOperators.size(); ++i) {
    const std::string_view candidate = kOperators[i].spelling;
    if (candidate.size() > length && text.starts_with(candidate.front()) && text.starts_with(candidate)) {
      found = static_cast<Operator>(i);
      length = candidate.size();
    }
  }
  return found;
}

Value apply(Operator op, const Value& operand) {
  if (operand.is_undefined()) return operand;
  switch (op) {
    case Operator::minus: return negated(operand);
    case Operator::plus: return operand.is_number() || operand.relative_time() ? operand : Value::error();
    case Operator::logical_not: return operand.boolean() ? Value(!operand.is_true()) : Value::error();
    default: return operand.type() == Value::Type::integer ? Value(~*operand.integer()) : Value::error();
  }
}

Value apply(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::logical_or: return logical(true, left, right);
    case Operator::logical_and: return logical(false, left, right);
    case Operator::identical: return identity(true, left, right);
    case Operator::not_identical: return identity(false, left, right);
    case Operator::or_else: return left.is_undefined() ? right : left;
    default: break;
  }
  if (left.is_error() || right.is_error()) return Value::error();
  if (left.is_undefined() || right.is_undefined()) return {};
  if (op >= Operator::plus) return arithmetic(op, left, right);
  if (op >= Operator::equal && op <= Operator::greater_equal) return comparison(op, left, right);
  return bitwise(op, left, right);
}

std::optional<Value> short_circuit(Operator op, const Value& left) {
  if (op == Operator::logical_or && left.boolean() == true) return Value(true);
  if (op == Operator::logical_and && left.boolean() == false) return Value(false);
  if (op == Operator::or_else && !left.is_undefined()) return left;
  return std::nullopt;
}

}  // namespace startd::classad
