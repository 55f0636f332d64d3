#include "agent/cli/clock_text.h"

#include <array>
#include <cstring>
#include <ctime>
#include <optional>

#include "probes/base/text.h"

namespace startd::cli {
namespace {

constexpr std::int64_t kSecondsOfDay = 86400;
constexpr std::int64_t kFarthestAhead = 366 * kSecondsOfDay;
constexpr std::string_view kDigits = "0123456789";

std::tm local_parts(std::time_t time) {
  std::tm parts{};
  localtime_r(&time, &parts);
  return parts;
}

// "2h30m"
std::optional<std::int64_t> parse_span(std::string_view text) {
  constexpr std::string_view kUnits = "smhdw";
  constexpr std::array<std::int64_t, 5> kUnitSeconds = {1, 60, 3600, kSecondsOfDay, 7 * kSecondsOfDay};
  constexpr std::size_t kMostDigits = 9;
  if (text.empty() || text.size() > 4 * kMostDigits) return std::nullopt;
  std::int64_t seconds = 0;
  while (!text.empty()) {
    const std::size_t digits = text.find_first_not_of(kDigits);
    if (digits == 0 || digits > kMostDigits || kUnits.find(text[digits]) == std::string_view::npos)
      return std::nullopt;
    seconds += *parse_integer(text.substr(0, digits)) * kUnitSeconds.at(kUnits.find(text[digits]));
    text.remove_prefix(digits + 1);
  }
  return seconds;
}

// Takes what it has read off the text, and changes nothing if that does not begin in this format.
bool take_time(std::string& text, const char* format, std::tm& parts) {
  std::tm read = parts;
  const char* rest = strptime(text.c_str(), format, &read);
  if (rest == nullptr) return false;
  parts = read;
  text = trim(text.substr(rest - text.c_str()));
  return true;
}

// A time as it was written.
struct WrittenTime {
  std::tm parts{};  // the time of day, and the date if `has_date`
  bool has_date = false;
  std::optional<int> weekday;
  std::optional<int> days_ahead;  // for today and tomorrow
  std::optional<std::int64_t> utc_offset;
  std::string local_zone;  // such as "CET"; empty for whichever is in force
};

std::optional<WrittenTime> read_day_and_time(std::string text) {
  WrittenTime time;
  if (std::tm named{}; take_time(text, "%a", named)) time.weekday = named.tm_wday;
  time.has_date = take_time(text, "%Y-%m-%d", time.parts);
  if (time.has_date) {
    take_time(text, "t", time.parts);
  } else if (!time.weekday) {
    if (take_time(text, "today", time.parts)) {
      time.days_ahead = 0;
    } else if (take_time(text, "tomorrow", time.parts)) {
      time.days_ahead = 1;
    } else if (text.empty()) {
      return std::nullopt;
    }
  }
  if (!text.empty() && !take_time(text, "%H:%M:%S", time.parts) && !take_time(text, "%H:%M", time.parts))
    return std::nullopt;
  text = to_upper(text);
  if (text == "UTC" || text == "GMT") {
    time.utc_offset = 0;
  } else if (std::tm zone{}; take_time(text, "%z", zone)) {
    if (!text.empty()) return std::nullopt;
    time.utc_offset = zone.tm_gmtoff;
  } else {
    time.local_zone = text;
  }
  return time;
}

// `days` after the date of `day`. Nothing if the local zone has another name then.
std::optional<std::int64_t> moment_of(const WrittenTime& time, const std::tm& day, int days) {
  const auto parts = [&](int is_summer) {
    return std::tm{.tm_sec = time.parts.tm_sec,
                   .tm_min = time.parts.tm_min,
                   .tm_hour = time.parts.tm_hour,
                   .tm_mday = day.tm_mday + days,
                   .tm_mon = day.tm_mon,
                   .tm_year = day.tm_year,
                   .tm_isdst = is_summer};
  };
  std::tm then = parts(-1);
  if (time.utc_offset) return timegm(&then) - *time.utc_offset;
  if (time.local_zone.empty()) return std::mktime(&then);
  // The name decides in the hour that comes twice.
  for (const int is_summer : {0, 1}) {
    then = parts(is_summer);
    const std::int64_t moment = std::mktime(&then);
    if (then.tm_isdst == is_summer && equals_nocase(then.tm_zone, time.local_zone)) return moment;
  }
  return std::nullopt;
}

std::optional<std::int64_t> parse_day_and_time(const std::string& text, std::int64_t now) {
  const std::optional<WrittenTime> time = read_day_and_time(text);
  if (!time) return std::nullopt;
  if (time->has_date) {
    std::tm date = {
        .tm_mday = time->parts.tm_mday, .tm_mon = time->parts.tm_mon, .tm_year = time->parts.tm_year};
    if (timegm(&date); date.tm_mday != time->parts.tm_mday) return std::nullopt;  // such as February 30
    if (time->weekday && time->weekday != date.tm_wday) return std::nullopt;
    return moment_of(*time, date, 0);
  }
  // In another zone it may be another day.
  std::tm today = local_parts(now);
  if (const std::time_t there = now + time->utc_offset.value_or(0); time->utc_offset)
    gmtime_r(&there, &today);
  if (time->days_ahead) return moment_of(*time, today, *time->days_ahead);
  const int days = time->weekday ? (*time->weekday - today.tm_wday + 7) % 7 : 0;
  const std::optional<std::int64_t> first = moment_of(*time, today, days);
  return !first || *first > now ? first : moment_of(*time, today, days + (time->weekday ? 7 : 1));
}

}  // namespace

std::string time_text(std::int64_t time, const char* format) {
  const std::tm parts = local_parts(time);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

std::string time_text(std::int64_t time) {
  const bool is_today = time_text(time, "%F") == time_text(std::time(nullptr), "%F");
  return time_text(time, is_today ? "%T" : "%a %F %R");
}

Result<std::int64_t> parse_future_time(std::string_view text, std::int64_t now) {
  const std::string words = to_lower(trim(text));
  std::optional<std::int64_t> time;
  if (words.starts_with('@')) {
    time = parse_integer(words.substr(1));
  } else if (const auto span = parse_span(std::string_view(words).substr(words.starts_with('+') ? 1 : 0))) {
    time = now + *span;
  } else {
    time = parse_day_and_time(words, now);
  }
  if (!time) {
    return fail(
        "'{}' is not a time such as 17:00, 'tuesday 8:00', '2027-01-05 08:00', +2h30m or "
        "@SECONDS_SINCE_1970; "
        "a weekday must fit its date, and a zone be UTC, an offset or the local one",
        text);
  }
  if (*time <= now) return fail("'{}' has passed", text);
  if (*time - now > kFarthestAhead) return fail("'{}' is over a year away", text);
  return *time;
}

}  // namespace startd::cli
