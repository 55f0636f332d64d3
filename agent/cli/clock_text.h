// Times as people read and write them, in the local zone.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "probes/base/result.h"

namespace startd::cli {

// As strftime().
std::string time_text(std::int64_t time, const char* format);
// "17:00:05" for today, otherwise "Tue 2027-01-05 17:00".
std::string time_text(std::int64_t time);

// A time within a year after `now`: "17:00", "tomorrow 8:00", "tuesday", "2027-01-05 08:00",
// "2027-01-05T08:00:00Z", "+2h30m" or "@1799136000". A day alone means its beginning. Any time of day
// may have a zone: UTC, an offset, or the local zone's name. It reads what time_text() writes.
Result<std::int64_t> parse_future_time(std::string_view text, std::int64_t now);

}  // namespace startd::cli
