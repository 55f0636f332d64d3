// What the language's operators and functions give is checked against HTCondor in test_eval.py.
#include <pwd.h>
#include <unistd.h>

#include <set>

#include "slots/classad/user_maps.h"
#include "tests/unit/classad/helpers.h"

namespace startd::classad {

TEST_CASE("the caller's clock is the only one") {
  const Ad slot = ad_of("[Entered = 400; Age = time() - Entered]");
  CHECK(answer("Age", slot, {.now = 1000}) == "600");
  CHECK(answer("CurrentTime", slot, {.now = 1000}) == "1000");
  CHECK(answer("int(absTime())", slot, {.now = 1000}) == "1000");
  CHECK(answer("formatTime() == formatTime(1000)", slot, {.now = 1000}) == "true");
  CHECK(slot.evaluate("Age", nullptr, {.now = 401}) == Value(1));
}

TEST_CASE("a match needs both sides") {
  const Ad slot = ad_of("[Cpus = 4; Requirements = RequestCpus <= Cpus]");
  CHECK(matches(slot, ad_of("[RequestCpus = 2; Requirements = TARGET.Cpus > 1]")));
  CHECK_FALSE(matches(slot, ad_of("[RequestCpus = 8; Requirements = true]")));
  const Ad choosy = ad_of("[RequestCpus = 2; Requirements = HasGpu]");
  CHECK(accepts(slot, choosy));
  CHECK_FALSE(matches(slot, choosy));
  CHECK_FALSE(accepts(Ad(), slot));
}

TEST_CASE("items are evaluated where their list was written") {
  const Ad slot = ad_of("[n = 1; Theirs = TARGET.List]");
  const Ad job = ad_of("[n = 2; List = {n, TARGET.n, \"x\"}]");
  CHECK(slot.items("Theirs", &job) == std::vector<Value>{2, 1, "x"});
  CHECK_FALSE(slot.items("n"));
}

TEST_CASE("a value outlives its ads and its expression") {
  const auto value_of = [](std::string_view text) {
    const Ad my = ad_of("[a = [b = {1}]]");
    return evaluate(expr_of(text), &my);
  };
  CHECK(value_of("MY").to_string() == "[ a = [ b = { 1 } ] ]");
  CHECK(value_of("a.b").to_string() == "{ 1 }");
  CHECK(value_of("eval(\"[c = 2]\")").ad()->integer("c") == 2);
}

TEST_CASE("random numbers cover their range and stay inside it") {
  std::set<std::string> seen;
  for (int i = 0; i < 200; ++i) seen.insert(answer("random(3)"));
  CHECK(seen == std::set<std::string>{"0", "1", "2"});
  CHECK(answer("isReal(random()) && random() < 1 && random(2.5) >= 0") == "true");
  CHECK(answer("random() == random()") == "false");
}

TEST_CASE("userHome asks the user database only when allowed") {
  const passwd* user = getpwuid(0);
  REQUIRE(user != nullptr);
  const std::string home = Value(user->pw_dir).to_string();
  const std::string call = fmt::format("userHome(\"{}\", \"none\")", user->pw_name);
  CHECK(answer(call) == "\"none\"");
  CHECK(answer(call, {}, {.enable_user_home = true}) == home);
  CHECK(answer("userHome(\"no such user\")", {}, {.enable_user_home = true}) == "undefined");
}

TEST_CASE("a bad user map is refused with its line") {
  UserMaps maps;
  CHECK(error_of(maps.add("m", "# users\n* alice\n"))
            .starts_with("line 2: expected a method, a key and a result"));
  CHECK(error_of(maps.add("m", "* /(/ x")) == "line 1: /(/ is not a regular expression");
  CHECK(error_of(maps.add("m", "* \"al x")) == "line 1: a \" is not closed");
  CHECK(error_of(maps.add("m", "@include /etc/maps")).starts_with("line 1: @include is not supported"));
  must(maps.add("m", "* /^(a.*)/ group_\\1\r\n"));
  CHECK(answer("userMap(\"m\", \"al\")", {}, {.user_maps = &maps}) == "\"group_al\"");
}

}  // namespace startd::classad
