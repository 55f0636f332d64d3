// What HTCondor answers is in tests/data/config. Here are the errors, the limits and where we do better.
#include <random>

#include "slots/config/limits.h"
#include "slots/config/template_table.h"
#include "slots/settings/check.h"
#include "tests/unit/settings/fixture.h"

namespace startd::config {
namespace {

std::string repeated(std::string_view text, std::size_t count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

// X0 is `seed`, and each further macro is two of the one before.
std::string doubling_macros(std::string_view seed, int levels) {
  std::string text = fmt::format("X0 = {}\n", seed);
  for (int i = 1; i <= levels; ++i) text += fmt::format("X{0} = $(X{1})$(X{1})\n", i, i - 1);
  return text + fmt::format("X = $(X{})\n", levels);
}

}  // namespace

TEST_CASE_METHOD(Site, "line ends, byte-order marks, tabs and letter case make no difference") {
  for (const std::string_view text : {
           "A = 1\nif defined A\nX = $(A) \\\n b\nendif\n",
           "A = 1\r\nif defined A\r\nX = $(A) \\\r\n b\r\nendif",
           "# old Mac\rA = 1\rif defined A\rX = $(A) \\\r b\rendif\r",
           "\uFEFFA = 1\n\uFEFFX = $(A) b\n",
           "\ta\t=\t1\t\nIF\tDEFINED\tA\n\tx=$(a) \\ \t\n\tb\nENDIF\n",
           "A\u00A0=\u00A01\n\u00A0# pasted\nX = $(A)\u00A0b",
           "A = 1\nX @=END\n $(A) b\n@end\n",
       }) {
    CHECK(value(text) == "1 b");
  }
}

TEST_CASE_METHOD(Site, "a comment inside a continuation is skipped, as the manual says") {
  CHECK(value("X = a \\\n# b\n c") == "a c");
  const Config swallowing = config("X = a \\\n# b\nY = 3\n");
  REQUIRE(swallowing.warnings().size() == 1);
  CHECK(relative(swallowing.warnings()[0].describe()) ==
        "main.conf:1: warning: a backslash makes line 3 part of this value");
  CHECK(value("\\\n\nX = a\\") == "a");
}

TEST_CASE_METHOD(Site, "defaults and arguments may hold any balanced text") {
  CHECK(value("X = $(A:-1)") == "-1");
  CHECK(value("X = $(A:$(B:$(C:\"deep\")))") == "\"deep\"");
  CHECK(value("N = 3\nX = $INT(max({$(N), 2}) * 2, %03d)") == "006");
  CHECK(value("X = 2 * 3\nX = $INT(X) + 1") == "6 + 1");
  CHECK(value("X = a\nX = $(Y:$(X))b") == "ab");
  CHECK(value("$(KIND:X) = 1") == "1");
}

TEST_CASE_METHOD(Site, "a syntax error names its file and line") {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"A = 1\njust words", "main.conf:2: expected NAME = value, not 'just words'"},
      {"A-B = 1", "main.conf:1: 'A-B' is not a valid name"},
      {"= 1", "main.conf:1: expected NAME = value"},
      {"\nif true\nA = 1", "main.conf:2: this 'if' has no 'endif'"},
      {"endif", "main.conf:1: 'endif' without 'if'"},
      {"elif true", "main.conf:1: 'elif' without 'if'"},
      {"if true\nelse\nelse\nendif", "main.conf:3: 'else' after 'else'"},
      {"if true\nelse if false\nendif", "main.conf:2: write 'elif'"},
      {"if 1 > 0\nendif", "main.conf:1: '1 > 0' is not a condition"},
      {"if version >= new\nendif", "main.conf:1: 'new' is not a version"},
      {"A @=end\nb\n", "main.conf:1: no line '@end' ends this block"},
      {"WHO = me\nerror : stopped by $(WHO)", "main.conf:2: stopped by me"},
      {"use FEATURE : PartionableSlot", "did you mean FEATURE:PartitionableSlot?"},
      {"use ROLE : Execute # worker", "main.conf:1: a comment must have a line of its own"},
      {"use POLICY : Want_Hold_If(A, 1)", "main.conf:1: POLICY:Want_Hold_If needs at least 3 arguments"},
      {"use FEATURE : StaticSlots(1", "no closing parenthesis"},
      {"include : /no/such/file", "main.conf:1: "},
      {"include maybe : x", "main.conf:1: expected 'include [ifexist]"},
      {std::string_view("A\0 \0=\0", 6), "save it as UTF-8"},
  };
  for (const auto& [text, message] : cases) {
    const std::string error = load_error(text);
    INFO(error);
    CHECK(mentions(error, message));
  }
}

TEST_CASE_METHOD(Site, "a bad call of a function fails the look-up") {
  CHECK(value_error("X = $INT(abc)") == "main.conf:1: X: $INT(abc): 'abc' is not an integer");
  CHECK(mentions(value_error("X = $CHOICE(2, a, b)"), "the index 2 is not between 0 and 1"));
  CHECK(mentions(value_error("X = $RANDOM_INTEGER(5, 1)"), "the minimum is above the maximum"));
  CHECK(mentions(value_error("X = $RANDOM_INTEGER(1, 5, 0)"), "the step must be at least 1"));
  CHECK(mentions(value_error("X = $RANDOM_CHOICE()"), "nothing to choose from"));
  for (const std::string_view format : {"%s", "%n", "%d%d", "%*d", "%99999999d", "%1$d", "plain", "%"}) {
    CHECK(mentions(value_error(fmt::format("X = $INT(1,{})", format)), "needs exactly one of"));
  }
}

TEST_CASE_METHOD(Site, "random picks are in range, stay the same within a load, and vary between loads") {
  std::set<std::string> seen;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    sources.random_seed = seed;
    const Config loaded = config("X = $RANDOM_INTEGER(-4, 4, 4)$RANDOM_CHOICE(a, b)\nY = $(x)");
    CHECK(test::must(loaded.value("X")) == test::must(loaded.value("Y")));
    seen.insert(test::must(loaded.value("X")));
  }
  CHECK(seen == std::set<std::string>{"-4a", "-4b", "0a", "0b", "4a", "4b"});
  CHECK(parse_integer(value("X = $RANDOM_INTEGER(-9223372036854775808, 9223372036854775807)")));
}

TEST_CASE_METHOD(Site, "macros in a circle are named") {
  CHECK(value_error("X = $(A)\nA = $(B)\nB = $(A)") ==
        "main.conf:1: X: macros refer to each other in a circle: A -> B -> A");
  sources.environment["LOOP"] = "$ENV(LOOP)";
  CHECK(mentions(value_error("X = $ENV(LOOP)"), "nested more than 100 deep"));
}

TEST_CASE_METHOD(Site, "expansion is refused past its limits") {
  CHECK(mentions(value_error(doubling_macros(std::string(100'000, 'a'), 4)), "longer than 1 MiB"));
  CHECK(mentions(load_error(doubling_macros("", 60)), "takes more than 64 MiB of work"));
  CHECK(mentions(load_error("X = a\n" + repeated("X = $(X)$(X)\n", 40)), "longer than 1 MiB"));
  CHECK(
      mentions(load_error("X = " + repeated("$(", 1000) + repeated(")", 1000)), "nested more than 100 deep"));
  CHECK(mentions(load_error(std::string(kMaxNameBytes + 1, 'N') + " = 1"), "is not a valid name"));
  CHECK(mentions(load_error("include : $(CONFIG_ROOT)/main.conf"), "includes are nested more than 20 deep"));
  CHECK(mentions(load_error("include : /dev/zero"), "main.conf:1: "));
}

TEST_CASE_METHOD(Site, "long lists and unclosed calls stay within the budget of work") {
  CHECK(value(repeated("X = $(X) item\n", 20'000)).size() == 20'000 * 5 - 1);
  CHECK(value("X = " + repeated("$(", 50'000)).size() == 100'000);
}

TEST_CASE_METHOD(Site, "every template loads and compiles") {
  for (const Template& known : template_table()) {
    if (mentions(known.name, ":Agent")) continue;
    INFO(known.name);
    const std::string arguments = known.required_arguments > 0 ? "(A, 7, 7, 7, 7)" : "";
    CHECK(compile(config(fmt::format("A = true\nuse {}{}", known.name, arguments))));
  }
}

TEST_CASE_METHOD(Site, "any soup of tokens gives an error or a configuration that survives encoding") {
  constexpr std::string_view kTokens[] = {
      "A",
      "B",
      "START",
      "NUM_CPUS",
      "STARTD_ATTRS",
      "SLOT1_",
      "STARTD.",
      "=",
      " = ",
      "\nA = ",
      "\nB = ",
      "\nSTART = ",
      "$(",
      "$(A)",
      "$(B:",
      "$INT(",
      "$Fdb(",
      "$SUBSTR(",
      "$CHOICE(",
      ")",
      ")",
      ",",
      "1",
      "-",
      "\\",
      "\n",
      "#",
      "\"",
      "$",
      "/",
      "\nif ",
      "\nendif\n",
      "defined ",
      "@=",
      "@",
      "%",
      "\nuse POLICY : Preempt_If(",
  };
  std::mt19937 random(7);
  int loaded_count = 0;
  for (int round = 0; round < 400; ++round) {
    std::string text = "A = ";
    for (auto n = random() % 14; n > 0; --n) text += kTokens[random() % std::size(kTokens)];
    INFO(text);
    const Result<Config> loaded = try_load(text);
    if (!loaded) {
      CHECK(relative(loaded.error().message).starts_with("main.conf:"));
      continue;
    }
    ++loaded_count;
    const Config copy = test::must(decode(loaded->encode()));
    CHECK(copy.encode() == loaded->encode());
    CHECK(copy.value("A").value_or("failed") == loaded->value("A").value_or("failed"));
    if (round % 8 != 0) continue;
    const std::vector<Finding> findings = check(copy);
    const auto is_error = [](const Finding& finding) { return finding.severity == Finding::Severity::error; };
    CHECK((compile(copy) || std::any_of(findings.begin(), findings.end(), is_error)));
  }
  CHECK(loaded_count > 100);
}

}  // namespace startd::config
