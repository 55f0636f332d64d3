// Times as text and as calendar fields.
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>

#include "slots/classad/value.h"

namespace startd::classad {

inline constexpr std::int64_t kSecondsPerDay = 86400;

// That moment in this machine's time zone.
AbsoluteTime local_time(std::int64_t seconds);
// The date and time of day in the time's own zone. Nothing if the year does not fit.
std::optional<std::tm> calendar_of(AbsoluteTime time);

// Nothing if it is too long for whole seconds to be exact, or is no number.
std::optional<RelativeTime> span_of(double seconds);

// The size of a span, without its sign.
struct SpanParts {
  std::int64_t days = 0;
  int hours = 0;
  int minutes = 0;
  double seconds = 0;
};
SpanParts parts_of(RelativeTime time);

// "2024-05-01T12:00:00+02:00"
std::string format_time(AbsoluteTime time);
// "1+02:03:04", without the leading parts that are zero.
std::string format_time(RelativeTime time);

// A year and then up to five two-digit fields, with anything between them, and perhaps a zone.
std::optional<AbsoluteTime> parse_absolute_time(std::string_view text);
// "1+02:03:04.5" or "1d 2h 3m 4.5s".
std::optional<RelativeTime> parse_relative_time(std::string_view text);

}  // namespace startd::classad
