// Reads a knob's expanded text as a number or a boolean. Each may be a ClassAd expression of constants.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "slots/classad/value.h"

namespace startd::config {

// Nothing if the text does not parse.
std::optional<classad::Value> constant_value(std::string_view text);

// A real is cut toward zero.
std::optional<std::int64_t> to_integer(std::string_view text);
std::optional<double> to_real(std::string_view text);
// Also takes yes and no.
std::optional<bool> to_boolean(std::string_view text);

// For messages: printable, and cut short if it is long. An excerpt is in quotes as well.
std::string shortened(std::string_view text);
std::string excerpt(std::string_view text);
// "; it has ..." with the first bytes outside ASCII, or nothing.
std::string typography_hint(std::string_view text);

}  // namespace startd::config
