// The operators: their spelling, their precedence, and what they make of values.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "slots/classad/value.h"

namespace startd::classad {

enum class Operator : std::uint8_t {
  logical_or,
  logical_and,
  bit_or,
  bit_xor,
  bit_and,
  equal,
  not_equal,
  identical,
  not_identical,
  less,
  less_equal,
  greater,
  greater_equal,
  shift_left,
  shift_right,
  shift_right_unsigned,
  plus,
  minus,
  times,
  divide,
  remainder,
  logical_not,
  bit_not,
  or_else,  // ?:
};

// Higher binds tighter. The binary operators lie between these two.
inline constexpr int kConditionalPrecedence = 0;
inline constexpr int kUnaryPrecedence = 11;
inline constexpr int kPostfixPrecedence = 12;

int precedence(Operator op);
std::string_view spelling(Operator op, Syntax syntax);
// The longest operator made of punctuation that the text starts with.
std::optional<Operator> leading_operator(std::string_view text);

Value apply(Operator op, const Value& operand);
Value apply(Operator op, const Value& left, const Value& right);
// The result, where the left operand decides it and the right one must not be evaluated.
std::optional<Value> short_circuit(Operator op, const Value& left);

}  // namespace startd::classad
