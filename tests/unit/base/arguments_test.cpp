#include "probes/base/arguments.h"

#include <random>

#include "probes/base/text.h"
#include "tests/unit/support.h"

namespace startd {

using test::error_of;
using test::must;
using Words = std::vector<std::string>;

TEST_CASE("old arguments know no quoting") {
  CHECK(split_old_arguments("  a\t'b c'  \"d\",e\n") == Words{"a", "'b", "c'", "\"d\",e"});
  CHECK(split_old_arguments(" ").empty());
}

TEST_CASE("new arguments are grouped by single quotes") {
  CHECK(must(split_new_arguments("a 'b  c' '' 'it''s' x'y z'w \"q\" \\")) ==
        Words{"a", "b  c", "", "it's", "xy zw", "\"q\"", "\\"});
  CHECK(must(split_new_arguments("''''")) == Words{"'"});
  CHECK(error_of(split_new_arguments("a 'b''")) == "the quote at character 3 is never closed");
}

TEST_CASE("any list of words survives quoting") {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Words words(random() % 4);
    std::string text;
    for (std::string& word : words) {
      for (auto size = random() % 6; size > 0; --size) word += "a '\"\\\n"[random() % 6];
      text += " '";
      for (const char c : word) text += std::string(c == '\'' || c == '"' ? 2 : 1, c);
      text += "'";
    }
    CHECK(must(split_arguments('"' + text + '"')) == words);
  }
}

TEST_CASE("double quotes around a knob select the new syntax") {
  CHECK(must(split_arguments("a 'b c'")) == Words{"a", "'b", "c'"});
  CHECK(must(split_arguments(" \"a 'b c' \"\"\" ")) == Words{"a", "b c", "\""});
  CHECK(error_of(split_arguments("\"a\" b")).starts_with("text follows the double quote"));
  CHECK(!split_arguments("\"a"));
  CHECK(must(split_environment("A=1 B=2;C=3")) == Environment{{"A", "1 B=2"}, {"C", "3"}});
  CHECK(must(split_environment("\"A=1 B='2;C 3'\"")) == Environment{{"A", "1"}, {"B", "2;C 3"}});
}

TEST_CASE("old environments") {
  CHECK(must(split_old_environment("A=1; B=x=y ;;C=\nA=2;")) ==
        Environment{{"A", "2"}, {"B", "x=y "}, {"C", ""}});
  CHECK(must(split_old_environment("|A=1;2|B=3")) == Environment{{"A", "1;2"}, {"B", "3"}});
  CHECK(must(split_old_environment("A=1;2|B=3", '|')) == Environment{{"A", "1;2"}, {"B", "3"}});
  CHECK(error_of(split_old_environment("A=1;B")) == "'B' lacks '=' and a value");
  CHECK(!split_new_environment("=1"));
  CHECK(to_assignments({{"B", ""}, {"A", "1"}}) == Words{"A=1", "B="});
}

}  // namespace startd
