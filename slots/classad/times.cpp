#include "slots/classad/times.h"

#include <array>
#include <cmath>
#include <cstdlib>

#include "probes/base/text.h"
#include "slots/classad/convert.h"

namespace startd::classad {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr double kLongestSpan = 0x1p53;

// Takes `Z`, `+hhmm` or `+hh:mm` off the end, and gives its offset.
std::optional<std::int32_t> take_zone(std::string_view& text) {
  if (ends_with_nocase(text, "z")) {
    text.remove_suffix(1);
    return 0;
  }
  const std::size_t length = text.size() > 6 && text[text.size() - 3] == ':' ? 6 : 5;
  if (text.size() <= length) return std::nullopt;
  const std::string_view zone = text.substr(text.size() - length);
  const std::string digits = std::string(zone.substr(1, 2)) + std::string(zone.substr(length - 2));
  if ((zone[0] != '+' && zone[0] != '-') || digits.find_first_not_of(kDigits) != std::string::npos) {
    return std::nullopt;
  }
  text.remove_suffix(length);
  const int number = static_cast<int>(*parse_integer(digits));
  return (zone[0] == '-' ? -60 : 60) * (number / 100 * 60 + number % 100);
}

// Takes the next field, of at most `width` digits, off the front.
std::optional<int> take_field(std::string_view& text, std::size_t width) {
  text.remove_prefix(std::min(text.find_first_of(kDigits), text.size()));
  if (text.size() < width) return std::nullopt;
  const std::string_view field = text.substr(0, width);
  text.remove_prefix(width);
  return static_cast<int>(*parse_integer(field.substr(0, field.find_first_not_of(kDigits))));
}

bool take_last(std::string_view& text, std::string_view any_of) {
  if (text.empty() || any_of.find(text.back()) == std::string_view::npos) return false;
  text = trim(text.substr(0, text.size() - 1));
  return true;
}

double take_last_number(std::string_view& text, bool allow_fraction) {
  std::size_t start = text.find_last_not_of(kDigits) + 1;
  if (allow_fraction && start > 0 && text[start - 1] == '.') {
    start = text.substr(0, start - 1).find_last_not_of(kDigits) + 1;
  }
  const double number = std::strtod(std::string(text.substr(start)).c_str(), nullptr);
  text = trim(text.substr(0, start));
  return number;
}

}  // namespace

AbsoluteTime local_time(std::int64_t seconds) {
  const std::time_t clock = seconds;
  std::tm fields{};
  return {seconds, localtime_r(&clock, &fields) ? static_cast<std::int32_t>(fields.tm_gmtoff) : 0};
}

std::optional<std::tm> calendar_of(AbsoluteTime time) {
  // Far enough from the ends of `int` that adding 1900 to the year is safe.
  constexpr std::int64_t kFarthest = std::int64_t{1} << 55;
  if (time.seconds > kFarthest || time.seconds < -kFarthest) return std::nullopt;
  const std::time_t clock = time.seconds + time.offset;
  std::tm fields{};
  if (!gmtime_r(&clock, &fields)) return std::nullopt;
  return fields;
}

std::optional<RelativeTime> span_of(double seconds) {
  return std::fabs(seconds) <= kLongestSpan ? std::optional(RelativeTime{seconds}) : std::nullopt;
}

SpanParts parts_of(RelativeTime time) {
  const double size = std::fmin(std::fabs(time.seconds), kLongestSpan);
  const std::int64_t whole = truncated(size);
  return {.days = whole / kSecondsPerDay,
          .hours = static_cast<int>(whole / 3600 % 24),
          .minutes = static_cast<int>(whole / 60 % 60),
          .seconds = static_cast<double>(whole % 60) + (size - std::floor(size))};
}

std::string format_time(AbsoluteTime time) {
  const auto fields = calendar_of(time);
  if (!fields) return fmt::format("{} seconds after 1970", time.seconds);
  const std::int64_t zone_minutes = std::abs(std::int64_t{time.offset}) / 60;
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}{}{:02}:{:02}", fields->tm_year + 1900,
                     fields->tm_mon + 1, fields->tm_mday, fields->tm_hour, fields->tm_min, fields->tm_sec,
                     time.offset > 0 ? '+' : '-', zone_minutes / 60, zone_minutes % 60);
}

std::string format_time(RelativeTime time) {
  const SpanParts parts = parts_of(time);
  std::string text = time.seconds < 0 ? "-" : "";
  if (parts.days != 0) text += fmt::format("{}+", parts.days);
  if (parts.days != 0 || parts.hours != 0) text += fmt::format("{:02}:", parts.hours);
  if (parts.days != 0 || parts.hours != 0 || parts.minutes != 0) text += fmt::format("{:02}:", parts.minutes);
  // An exponent could not be read back.
  if (parts.seconds > 0 && parts.seconds < 1e-4) return text + fmt::format("{:.9f}", parts.seconds);
  return text + fmt::format("{:02g}", parts.seconds);
}

std::optional<AbsoluteTime> parse_absolute_time(std::string_view text) {
  text = trim(text);
  const auto zone = take_zone(text);
  const auto year = take_field(text, 4);
  if (!year) return std::nullopt;
  std::tm fields{};
  fields.tm_year = *year - 1900;
  fields.tm_mon = take_field(text, 2).value_or(1) - 1;
  for (int* field : {&fields.tm_mday, &fields.tm_hour, &fields.tm_min, &fields.tm_sec}) {
    *field = take_field(text, 2).value_or(0);
  }
  if (text.find_first_of(kDigits) != std::string_view::npos) return std::nullopt;
  if (zone) return AbsoluteTime{timegm(&fields) - *zone, *zone};
  fields.tm_isdst = -1;
  return local_time(std::mktime(&fields));
}

std::optional<RelativeTime> parse_relative_time(std::string_view text) {
  struct Unit {
    std::string_view marks;
    double seconds;
  };
  text = trim(text);
  double seconds = 0;
  if (take_last(text, "sS") || (!text.empty() && is_digit(text.back())))
    seconds = take_last_number(text, true);
  for (const Unit& unit : std::array<Unit, 3>{{{"mM:", 60}, {"hH:", 3600}, {"dD+", kSecondsPerDay}}}) {
    if (take_last(text, unit.marks)) seconds += unit.seconds * take_last_number(text, false);
  }
  if (take_last(text, "-")) seconds = -seconds;
  return text.empty() ? span_of(seconds) : std::nullopt;
}

}  // namespace startd::classad
