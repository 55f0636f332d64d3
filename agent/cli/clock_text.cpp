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

std::optional<std::int64_t> parse_day_and_time(std::string text, std::int64_t now) {
  const std::tm today = local_parts(now);
  std::tm parts = {
      .tm_mday = today.tm_mday, .tm_mon = today.tm_mon, .tm_year = today.tm_year, .tm_isdst = -1};
  int days_ahead = 0;
  int repeats_after_days = 0;
  if (take_time(text, "%Y-%m-%d", parts)) {
    take_time(text, "t", parts);
  } else if (take_time(text, "tomorrow", parts)) {
    days_ahead = 1;
  } else if (std::tm named = parts; take_time(text, "%a", named)) {
    days_ahead = (named.tm_wday - today.tm_wday + 7) % 7;
    repeats_after_days = 7;
  } else if (!take_time(text, "today", parts)) {
    if (text.find(':') == std::string::npos) return std::nullopt;
    repeats_after_days = 1;
  }
  if (!text.empty() && !take_time(text, "%H:%M:%S", parts) && !take_time(text, "%H:%M", parts))
    return std::nullopt;
  // A zone needs a date, since the day may be another one there.
  text = to_upper(text);
  const bool has_zone = days_ahead == 0 && repeats_after_days == 0 &&
                        (take_time(text, "UTC", parts) || take_time(text, "%z", parts));
  if (!text.empty()) return std::nullopt;

  std::tm date = {.tm_mday = parts.tm_mday, .tm_mon = parts.tm_mon, .tm_year = parts.tm_year};
  if (timegm(&date); date.tm_mday != parts.tm_mday) return std::nullopt;  // such as February 30
  const auto after_days = [&](int days) -> std::int64_t {
    std::tm then = parts;
    then.tm_mday += days;
    return has_zone ? timegm(&then) - parts.tm_gmtoff : std::mktime(&then);
  };
  const std::int64_t first = after_days(days_ahead);
  return first > now ? first : after_days(days_ahead + repeats_after_days);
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
        "'{}' is not a time such as 17:00, 'tuesday 8:00', '2027-01-05 08:00', +2h30m or @SECONDS_SINCE_1970",
        text);
  }
  if (*time <= now) return fail("'{}' has passed", text);
  if (*time - now > kFarthestAhead) return fail("'{}' is over a year away", text);
  return *time;
}

}  // namespace startd::cli
