#include "slots/policy/cron_output.h"

#include "slots/classad/ad_text.h"
#include "tests/unit/support.h"

namespace startd::policy {
namespace {

classad::Ad merged(const CronResults& results, int slot_id) {
  classad::Ad slot;
  slot.set("SlotID", slot_id);
  slot.set("Name", fmt::format("slot{}@node", slot_id));
  results.merge_into(slot);
  return slot;
}

}  // namespace

TEST_CASE("a script's ads are read however its output is cut") {
  const std::string output = "# a comment\r\nTemp = 41\r\n- cpu update:true\nnot an attribute\nDisk = \"ok\"";
  for (std::size_t cut = 0; cut <= output.size(); ++cut) {
    CronParser parser("Site_");
    std::vector<CronAd> ads = parser.feed(output.substr(0, cut));
    for (CronAd& ad : parser.feed(output.substr(cut))) ads.push_back(std::move(ad));
    for (CronAd& ad : parser.finish()) ads.push_back(std::move(ad));
    REQUIRE(ads.size() == 2);
    CHECK((ads[0].tag == "cpu" && ads[0].update_now == true && ads[0].attributes.integer("Site_Temp") == 41));
    CHECK(ads[1].attributes.string("Site_Disk") == "ok");
    CHECK(parser.take_problems().at(0).starts_with("line 4: "));
  }
}

TEST_CASE("metrics leave the ad, and those that are no amounts are named") {
  classad::Ad ad = CronParser("")
                       .feed("UptimeASeconds = 3\nUptimeBPeakUsage = \"x\"\nUptimeCSeconds = 1\n-\n")[0]
                       .attributes;
  std::vector<std::string> problems;
  const std::vector<slots::Metric> metrics = take_metrics(ad, {"sum:A", "PEAK:B", "PEAK:C"}, problems);
  REQUIRE(metrics.size() == 1);
  CHECK((metrics[0].resource == "A" && metrics[0].amount == 3 && !metrics[0].is_peak));
  CHECK(problems == std::vector<std::string>{"UptimeBPeakUsage is not a number of 0 or more"});
  CHECK((ad.size() == 1 && ad.contains("UptimeCSeconds")));
}

TEST_CASE("an ad goes to the slots that it selects") {
  CronParser parser("");
  CronResults results;
  for (CronAd& ad :
       parser.feed("Value = 10\n-\nValue = 1\nSlotId = 1\n- a\nValue = 2\nSlotName = \"slot2@\"\n- b\n"
                   "Odd = true\nSlotMergeConstraint = TARGET.SlotID % 2 == 1\n- c\n")) {
    results.store("script", std::move(ad), {});
  }
  CHECK(merged(results, 1).integer("Value") == 1);
  CHECK(merged(results, 2).integer("Value") == 2);
  CHECK(merged(results, 3).integer("Value") == 10);
  CHECK(merged(results, 3).contains("Odd"));
  CHECK_FALSE(merged(results, 2).contains("Odd"));
  results.forget("script");
  CHECK_FALSE(merged(results, 1).contains("Value"));
}

TEST_CASE("a new ad replaces the last, and tells whether the Requirements are touched") {
  CronResults results;
  const auto store = [&results](std::string_view text) {
    return results.store("script", {.attributes = test::must(classad::parse_ad(text))}, {2});
  };
  store("Healthy = true\nTemp = 40");
  const classad::Ad slot = test::must(classad::parse_ad("Requirements = START\nStart = MY.healthy =?= true"));
  CHECK_FALSE(depends_on(slot, "Requirements", store("Healthy = true\nTemp = 41")));
  CHECK(depends_on(slot, "Requirements", store("Temp = 41")));
  CHECK_FALSE(merged(results, 2).contains("Healthy"));
  CHECK_FALSE(merged(results, 1).contains("Temp"));
}

TEST_CASE("endless output is cut off") {
  CronParser parser("");
  for (int i = 0; i < 3; ++i) CHECK(parser.feed(std::string(kMaxCronAdBytes, 'x')).empty());
  CHECK(parser.finish().empty());
  CHECK(parser.take_problems().at(0).find("larger than") != std::string::npos);
}

}  // namespace startd::policy
