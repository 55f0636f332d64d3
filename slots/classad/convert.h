// The conversions of the language's int(), real() and string(), which other functions share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "slots/classad/value.h"

namespace startd::classad {

// Toward zero. What does not fit gives the lowest integer, as HTCondor does on x86-64.
std::int64_t truncated(double value);
// The low 32 bits, which is all that HTCondor 25 reads of an index or a length (fnCall.cpp).
int narrowed(std::int64_t value);

// These two also read the number that a string starts with, and the seconds of a time.
std::optional<std::int64_t> to_integer(const Value& value);
std::optional<double> to_real(const Value& value);
// Nothing for undefined and error.
std::optional<std::string> to_text(const Value& value);

template <typename T>
Value or_error(std::optional<T> value) {
  return value ? Value(*std::move(value)) : Value::error();
}

}  // namespace startd::classad
