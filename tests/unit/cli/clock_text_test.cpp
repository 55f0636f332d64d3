#include "agent/cli/clock_text.h"

#include <cstdlib>
#include <ctime>

#include "tests/unit/support.h"

namespace startd::cli {

TEST_CASE("a drain's time is read as people write it") {
  setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
  tzset();
  constexpr std::int64_t kNow = 1'806'058'800;
  REQUIRE(time_text(kNow, "%a %F %R") == "Fri 2027-03-26 12:00");  // two days before summer time
  const auto [text, meant] = GENERATE(
      table<std::string, std::string>({{"17:00", "03-26 17:00:00"},
                                       {"8:00", "03-27 08:00:00"},
                                       {"today 12:00:01", "03-26 12:00:01"},
                                       {" Tomorrow 6:30\r", "03-27 06:30:00"},
                                       {"Tuesday", "03-30 00:00:00"},
                                       {"tue 8:00", "03-30 08:00:00"},
                                       {"friday 13:00", "03-26 13:00:00"},
                                       {"friday 11:00", "04-02 11:00:00"},
                                       {"2027-04-01", "04-01 00:00:00"},
                                       {"2027-04-01 08:00", "04-01 08:00:00"},
                                       {"2027-04-01T08:00Z", "04-01 10:00:00"},
                                       {"2027-04-01 08:00 UTC", "04-01 10:00:00"},
                                       {"2027-04-01T08:00:00-05:00", "04-01 15:00:00"},
                                       {"Thu 2027-04-01 08:00", "04-01 08:00:00"},
                                       {"Thu 2027-04-01 08:00:05 CEST", "04-01 08:00:05"},
                                       {"17:00 CET", "03-26 17:00:00"},
                                       {"17:00 UTC", "03-26 18:00:00"},
                                       {"17:00Z", "03-26 18:00:00"},
                                       {"10:30 GMT", "03-27 11:30:00"},
                                       {"tuesday 8:00 UTC", "03-30 10:00:00"},
                                       // It is Saturday in the first zone, and Thursday in the second.
                                       {"today 17:00 +14:00", "03-27 04:00:00"},
                                       {"tomorrow 17:00 -12:00", "03-27 06:00:00"},
                                       {"+2h30m", "03-26 14:30:00"},
                                       {"2d", "03-28 13:00:00"},
                                       {"@1806058801", "03-26 12:00:01"}}));
  INFO(text);
  CHECK(time_text(test::must(parse_future_time(text, kNow)), "%m-%d %T") == meant);
}

TEST_CASE("a drain's time is read as the agent writes it") {
  setenv("TZ", GENERATE("CET-1CEST,M3.5.0,M10.5.0/3", "UTC0", "<+0545>-5:45"), 1);
  tzset();
  // In central Europe, both are 2027-10-31 02:30.
  const std::int64_t time = GENERATE(1'824'942'600, 1'824'946'200);
  CHECK(test::must(parse_future_time(time_text(time, "%a %F %T %Z"), 1'806'058'800)) == time);
}

TEST_CASE("a drain's time that is unclear, past or far is refused") {
  const std::string text =
      GENERATE("", "+", "8", "+90", "25:00", "soon", "2027-04-31", "tuesday 8", "17:00 PST",
               "Fri 2027-04-01 08:00", "2027-04-01 08:00 CET", "UTC", "17:00 pm", "2001-01-01", "+0s", "+53w",
               "+99999999999999999999s", "@-9223372036854775808");
  INFO(text);
  CHECK(test::error_of(parse_future_time(text, 1'806'058'800)).starts_with("'" + text + "'"));
}

}  // namespace startd::cli
