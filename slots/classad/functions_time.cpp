// The clock, the calendar and spans of time.
#include <algorithm>
#include <array>
#include <cmath>

#include "slots/classad/convert.h"
#include "slots/classad/functions.h"
#include "slots/classad/times.h"

namespace startd::classad {
namespace {

constexpr std::size_t kStepsPerCalendar = 50;

AbsoluteTime present(const Call& call) { return local_time(call.evaluator.now()); }

// An absolute time as it is, and a number as seconds since the epoch in this machine's zone.
std::optional<AbsoluteTime> moment_of(const Value& value) {
  return value.is_number() ? local_time(*to_integer(value)) : value.absolute_time();
}

Value absolute_time_of(const Call& call) {
  if (call.size() == 0) return present(call);
  const bool has_zone = call.size() == 2;
  if (has_zone && !call[1].is_number() && !call[1].relative_time()) return Value::error();
  if (call[0].is_undefined() || call[0].absolute_time()) return call[0];
  call.evaluator.spend(kStepsPerCalendar);
  auto time = call[0].text()            ? parse_absolute_time(*call[0].text())
              : call[0].relative_time() ? local_time(*to_integer(call[0]))
                                        : moment_of(call[0]);
  if (time && has_zone) time->offset = narrowed(*to_integer(call[1]));
  return time && calendar_of(*time) ? Value(*time) : Value::error();
}

Value relative_time_of(const Call& call) {
  if (call[0].relative_time()) return call[0];
  if (call[0].text()) return or_error(parse_relative_time(*call[0].text()));
  return call[0].is_number() || call[0].absolute_time() ? or_error(span_of(*to_real(call[0])))
                                                        : Value::error();
}

Value time_of_day(const Call& call) {
  const auto fields = calendar_of(present(call));
  if (!fields) return Value::error();
  return RelativeTime{fields->tm_hour * 3600.0 + fields->tm_min * 60 + fields->tm_sec};
}

// In this machine's zone, whichever zone the time was written in.
template <int std::tm::*field, int base = 0>
Value calendar_field(const Call& call) {
  const auto time = call[0].absolute_time();
  const auto fields = time ? calendar_of(local_time(time->seconds)) : std::nullopt;
  return fields ? Value((*fields).*field + base) : Value::error();
}

template <int std::tm::*field, int unit, int larger_unit>
Value clock_field(const Call& call) {
  return call[0].relative_time() ? Value(*to_integer(call[0]) % larger_unit / unit)
                                 : calendar_field<field>(call);
}

Value whole_days(const Call& call) {
  return call[0].relative_time() ? Value(*to_integer(call[0]) / kSecondsPerDay) : Value::error();
}

// The sign goes to the first part that is not zero.
Ad fields_of_span(RelativeTime time) {
  SpanParts parts = parts_of(time);
  if (time.seconds < 0) {
    if (parts.days != 0) {
      parts.days = -parts.days;
    } else if (parts.hours != 0) {
      parts.hours = -parts.hours;
    } else if (parts.minutes != 0) {
      parts.minutes = -parts.minutes;
    } else {
      parts.seconds = -parts.seconds;
    }
  }
  return Ad({{"Type", Expr("RelativeTime")},
             {"Days", Expr(parts.days)},
             {"Hours", Expr(parts.hours)},
             {"Minutes", Expr(parts.minutes)},
             {"Seconds", Expr(parts.seconds)}});
}

Ad fields_of_moment(const std::tm& fields, int offset) {
  return Ad({{"Type", Expr("AbsoluteTime")},
             {"Year", Expr(fields.tm_year + 1900)},
             {"Month", Expr(fields.tm_mon + 1)},
             {"Day", Expr(fields.tm_mday)},
             {"Hours", Expr(fields.tm_hour)},
             {"Minutes", Expr(fields.tm_min)},
             {"Seconds", Expr(fields.tm_sec)},
             {"Offset", Expr(offset)}});
}

Value split_time(const Call& call) {
  call.evaluator.spend(4 * kStepsPerCalendar);
  if (const auto span = call[0].relative_time())
    return call.evaluator.make_ad(Expr(fields_of_span(*span)), nullptr);
  const auto time = moment_of(call[0]);
  const auto fields = time ? calendar_of(*time) : std::nullopt;
  return fields ? call.evaluator.make_ad(Expr(fields_of_moment(*fields, time->offset)), nullptr)
                : Value::error();
}

// The reverse of splitTime().
std::tm calendar_in(const Value& ad, Evaluator& evaluator) {
  constexpr std::int64_t kLargestField = 1'000'000;
  const auto field = [&](std::string_view name, int base) {
    const Expr* expr = ad.ad()->find(name);
    const Value value = expr ? evaluator.evaluate(*expr, Context::inside(Evaluator::scope_of(ad))) : Value();
    if (value.type() != Value::Type::integer) return 0;
    return static_cast<int>(std::clamp(*value.integer(), -kLargestField, kLargestField)) - base;
  };
  std::tm fields{.tm_sec = field("Seconds", 0),
                 .tm_min = field("Minutes", 0),
                 .tm_hour = field("Hours", 0),
                 .tm_mday = field("Day", 0),
                 .tm_mon = field("Month", 1),
                 .tm_year = field("Year", 1900)};
  timegm(&fields);
  return fields;
}

std::optional<std::tm> calendar_to_format(const Value& value, Evaluator& evaluator) {
  if (value.ad()) return calendar_in(value, evaluator);
  const auto time = moment_of(value);
  auto fields = time ? calendar_of(*time) : std::nullopt;
  if (!fields) return std::nullopt;
  // Only the local calendar knows the name of its zone.
  const std::time_t clock = time->seconds;
  if (local_time(clock) == *time && localtime_r(&clock, &*fields)) return fields;
  fields->tm_gmtoff = time->offset;
  fields->tm_zone = "";
  return fields;
}

Value format_moment(const Call& call) {
  const auto fields = calendar_to_format(call.size() == 0 ? Value(present(call)) : call[0], call.evaluator);
  if (!fields || (call.size() == 2 && !call[1].text())) return Value::error();
  // The leading space tells an empty result from one that does not fit.
  const std::string format = std::string(" ").append(call.text_or(1, "%c"));
  std::array<char, 1024> buffer{};
  const std::size_t length = std::strftime(buffer.data(), buffer.size(), format.c_str(), &*fields);
  call.evaluator.spend(kStepsPerCalendar + (length == 0 ? buffer.size() : length));
  return length == 0 ? Value::error() : Value(std::string(buffer.data() + 1, length - 1));
}

Value format_interval(const Call& call) {
  const auto number = to_integer(call[0]);
  if (!number) return Value::error();
  const int total = narrowed(*number);
  const SpanParts parts = parts_of({static_cast<double>(total)});
  const std::string_view sign = total < 0 ? "-" : "";
  const int seconds = static_cast<int>(parts.seconds);
  if (parts.days != 0)
    return fmt::format("{}{}+{:02}:{:02}:{:02}", sign, parts.days, parts.hours, parts.minutes, seconds);
  if (parts.hours != 0) return fmt::format("{}{}:{:02}:{:02}", sign, parts.hours, parts.minutes, seconds);
  if (parts.minutes != 0) return fmt::format("{}{}:{:02}", sign, parts.minutes, seconds);
  return std::to_string(total);
}

constexpr Function kTimeFunctions[] = {
    {"time", 0, 0, Arguments::evaluated, [](const Call& call) { return Value(call.evaluator.now()); }},
    {"currentTime", 0, 0, Arguments::evaluated, [](const Call& call) { return Value(present(call)); }},
    {"timeZoneOffset", 0, 0, Arguments::evaluated,
     [](const Call& call) { return Value(RelativeTime{static_cast<double>(present(call).offset)}); }},
    {"dayTime", 0, 0, Arguments::evaluated, time_of_day},
    {"absTime", 0, 2, Arguments::evaluated, absolute_time_of},
    {"relTime", 1, 1, Arguments::defined, relative_time_of},
    {"getYear", 1, 1, Arguments::evaluated, calendar_field<&std::tm::tm_year, 1900>},
    {"getMonth", 1, 1, Arguments::evaluated, calendar_field<&std::tm::tm_mon, 1>},
    {"getDayOfYear", 1, 1, Arguments::evaluated, calendar_field<&std::tm::tm_yday>},
    {"getDayOfMonth", 1, 1, Arguments::evaluated, calendar_field<&std::tm::tm_mday>},
    {"getDayOfWeek", 1, 1, Arguments::evaluated, calendar_field<&std::tm::tm_wday>},
    {"getDays", 1, 1, Arguments::evaluated, whole_days},
    {"getHours", 1, 1, Arguments::evaluated, clock_field<&std::tm::tm_hour, 3600, kSecondsPerDay>},
    {"getMinutes", 1, 1, Arguments::evaluated, clock_field<&std::tm::tm_min, 60, 3600>},
    {"getSeconds", 1, 1, Arguments::evaluated, clock_field<&std::tm::tm_sec, 1, 60>},
    {"splitTime", 1, 1, Arguments::defined, split_time},
    {"formatTime", 0, 2, Arguments::evaluated, format_moment},
    {"interval", 1, 1, Arguments::evaluated, format_interval},
};

}  // namespace

std::span<const Function> time_functions() { return kTimeFunctions; }

}  // namespace startd::classad
