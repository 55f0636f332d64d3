#include <limits>
#include <map>
#include <random>

#include "probes/base/text.h"
#include "tests/unit/classad/helpers.h"

namespace startd::classad {

TEST_CASE("names ignore letter case and keep their first spelling") {
  Ad ad;
  ad.set("Memory", 1);
  ad.set("arch", "X86_64");
  ad.set("MEMORY", std::size_t{2});
  ad.set("Busy", true);
  ad.set("load", 0.5);
  CHECK(to_long_form(ad) == "arch = \"X86_64\"\nBusy = true\nload = 0.5\nMemory = 2\n");
  CHECK(ad.erase("ARCH"));
  CHECK_FALSE(ad.erase("ARCH"));
  CHECK(ad.size() == 3);
}

TEST_CASE("of repeated names the last one wins") {
  const Ad ad({{"b", Expr(1)}, {"a", Expr(2)}, {"B", Expr(3)}});
  CHECK(to_long_form(ad) == "a = 2\nb = 3\n");
}

TEST_CASE("a string is set as it is, and a bad expression changes nothing") {
  Ad ad;
  ad.set("a", "1 + 1");
  CHECK(ad.string("a") == "1 + 1");
  CHECK(error_of(ad.set_parsed("a", "1 +")) == "expected a value, found the end (column 4)");
  CHECK(ad.string("a") == "1 + 1");
  must(ad.set_parsed("a", "1 + 1"));
  CHECK(ad.integer("a") == 2);
}

TEST_CASE("update replaces and adds") {
  Ad ad = ad_of("[b = 1; d = 1]");
  ad.update(ad_of("[a = 2; D = 2; c = 2; e = 2]"));
  ad.update(ad);
  CHECK(to_new_syntax(ad) == "[ a = 2; b = 1; c = 2; d = 2; e = 2 ]");
}

TEST_CASE("a large update keeps the base and the first spellings") {
  Ad ad(std::make_shared<const Ad>(ad_of("[below = 1]")));
  ad.set("A7", -1);
  Ad more;
  for (int i = 0; i < 500; ++i) more.set(fmt::format("a{}", i), i);
  ad.update(more);
  CHECK(ad.size() == 501);
  CHECK(ad.integer("below") == 1);
  CHECK(to_long_form(ad).find("\nA7 = 7\n") != std::string::npos);
}

TEST_CASE("getters convert among numbers and booleans, but not from strings") {
  const Ad ad = ad_of("[real = -2.9; yes = true; zero = 0; text = \"1\"; huge = 1e30; nan = real(\"NaN\")]");
  CHECK(ad.integer("real") == -2);
  CHECK(ad.integer("yes") == 1);
  CHECK(ad.real("yes") == 1.0);
  CHECK(ad.boolean("real") == true);
  CHECK(ad.boolean("zero") == false);
  CHECK(ad.integer("huge") == std::numeric_limits<std::int64_t>::max());
  CHECK_FALSE(ad.integer("nan"));
  CHECK_FALSE(ad.integer("text"));
  CHECK_FALSE(ad.string("zero"));
  CHECK_FALSE(ad.boolean("absent"));
}

TEST_CASE("any pile of ads behaves as a map without letter case") {
  const std::vector<std::string> names = split(
      "a A_ Ab _x Transfer TRANSFERS transferIn TransferOut transfers \xc3\xa9 TransferOutp transferoutput "
      "TRANSFEROUTPUT TransferOutputRemaps");
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Ad ad;
    std::map<std::string, std::int64_t, LessNocase> model;
    for (std::int64_t step = 0; step < 30; ++step) {
      const std::string& name = names[random() % names.size()];
      const auto choice = random() % 8;
      if (choice == 0) {
        REQUIRE(ad.erase(name) == (model.erase(name) > 0));
      } else if (choice < 3) {
        ad = Ad(std::make_shared<const Ad>(ad));
      } else {
        choice == 3 ? ad.update(Ad(std::vector{Attribute{name, Expr(step)}})) : ad.set(name, step);
        model[name] = step;
      }
      REQUIRE(std::equal(ad.begin(), ad.end(), model.begin(), model.end(),
                         [&](const auto& ours, const auto& its) {
                           return equals_nocase(ours.name, its.first) && ours.expr == Expr(its.second) &&
                                  ad.integer(its.first) == its.second;
                         }));
    }
  }
}

TEST_CASE("an ad on a base behaves as the two merged") {
  const auto machine = std::make_shared<const Ad>(ad_of("[Arch = \"x\"; Cpus = 64; Weight = Cpus * 2]"));
  Ad slot(machine);
  slot.set("cpus", 4);
  slot.set("Zone", 1);
  CHECK(slot == ad_of("[Arch = \"x\"; Cpus = 4; Weight = Cpus * 2; Zone = 1]"));
  CHECK(slot.size() == 4);
  CHECK(slot.integer("Weight") == 8);

  SECTION("so does an ad on top of that") {
    Ad top(std::make_shared<const Ad>(slot));
    CHECK(top == slot);
  }
  SECTION("erasing does not uncover or change the base") {
    CHECK(slot.erase("Cpus"));
    CHECK(to_long_form(slot) == "Arch = \"x\"\nWeight = Cpus * 2\nZone = 1\n");
    CHECK(machine->integer("Cpus") == 64);
  }
}

}  // namespace startd::classad
