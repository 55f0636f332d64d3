#include "slots/classad/limits.h"

#include "tests/unit/classad/helpers.h"

namespace startd::classad {
namespace {

// a0 is `first`, and each further attribute is `step` with the one before it in place of {0}.
Ad ladder(std::string_view first, std::string_view step, int rungs) {
  std::string text = fmt::format("[a0 = {};", first);
  for (int i = 1; i <= rungs; ++i)
    text += fmt::format("a{} = {};", i, fmt::format(fmt::runtime(step), fmt::format("a{}", i - 1)));
  return ad_of(text + "]");
}

Ad with_text(std::string text) { return Ad({{"text", Expr(std::move(text))}}); }

}  // namespace

TEST_CASE("every kind of nesting works up to the limit and is refused past it") {
  const std::pair<std::string_view, std::string_view> shapes[] = {
      {"(", ")"},   {"{", "}"},  {"[a=", "]"}, {"int(", ")"}, {"!", ""},
      {"x?1:", ""}, {"x?:", ""}, {"", ".a"},   {"", "[0]"},   {"x[", "]"}};
  for (const auto& shape : shapes) {
    const auto nested = [&](int depth) {
      return repeated(shape.first, depth) + "x" + repeated(shape.second, depth);
    };
    INFO(nested(2));
    const Expr deepest = expr_of(nested(kMaxNesting - 1));
    CHECK((expr_of(deepest.to_string()) == deepest));
    CHECK_FALSE(evaluate(deepest).is_error());
    CHECK(error_of(parse_expr(nested(kMaxNesting))).starts_with("nested more than 1000 deep"));
    CHECK(error_of(parse_expr(nested(100'000))).starts_with("nested more than 1000 deep"));
  }
  CHECK(error_of(parse_ad("{\"a\":" + repeated("[", 100'000))) == "line 1: nested more than 1000 deep");
  CHECK(error_of(parse_ad(repeated("{\"a\":", 100'000))) == "line 1: nested more than 1000 deep");
}

TEST_CASE("a flat chain may be long") {
  const std::string chain = repeated("Owner == \"x\" || ", 10'000) + "Owner == \"me\"";
  CHECK(answer(chain, ad_of("Owner = \"me\"")) == "true");
  CHECK(expr_of(chain).to_string() == chain);
  CHECK(error_of(parse_expr(repeated("1+", kMaxTerms) + "1")).starts_with("more than 250000 terms"));
}

TEST_CASE("the limit on terms covers the expressions inside JSON") {
  const std::string third = "\"\\/Expr(" + repeated("1+", kMaxTerms / 3) + "1)\\/\"";
  CHECK(error_of(parse_ad(fmt::format("{{\"a\": [{0}, {0}, {0}]}}", third))) ==
        "line 1: more than 250000 terms");
}

TEST_CASE("a long chain of references works, and a circular one is an error") {
  CHECK(answer("a900", ladder("0", "{0} + 1", 900)) == "900");
  for (const char* loop : {"a", "isError(a)", "eval(\"a\")", "{a}[0]", "sum({a})", "{a}.a",
                           "countMatches(a, {MY})", "[b = a].b", "unresolved(a)", "formatTime([Year = a])"}) {
    INFO(loop);
    CHECK(answer("a", ad_of(fmt::format("[a = {}]", loop))) == "error");
  }
  CHECK(answer("a.x", ad_of("[a = {a}]")) == "error");
}

TEST_CASE("work that doubles with each attribute is cut short") {
  CHECK(answer("a10", ladder("1", "{0} + {0}", 10)) == "1024");
  CHECK(answer("isError(a60)", ladder("1", "{0} + {0}", 60)) == "error");
}

TEST_CASE("text cannot be multiplied without bound") {
  const Ad ad = with_text(repeated("x", 1'000'000));
  CHECK(answer("size(strcat(text, text))", ad) == "2000000");
  const std::string many = "{" + repeated("[],", 1000) + "[]}";
  for (const std::string& text :
       {"strcat(" + repeated("text,", 1000) + "1)", "join(text, " + many + ")",
        "evalInEachContext(text, " + many + ")", "evalInEachContext(root, " + many + ")", many + ".text",
        std::string("replaceAll(\"x\", text, text)"), std::string("split(text, \"x\")"),
        repeated("text == text && ", 100) + "true"}) {
    INFO(text.substr(0, 40));
    CHECK(answer("isError(" + text + ")", ad) == "error");
  }
}

TEST_CASE("a regular expression gets only so much work") {
  CHECK(answer(R"(regexp("^(a+)+$", text))", with_text(repeated("a", 60) + "b")) == "error");
  // Cheap at each starting position, but quadratic over all of them.
  CHECK(answer(R"(regexp("a*+[bc]", text))", with_text(repeated("a", 200'000))) == "error");
  CHECK(answer(R"(regexp("a{60000}", text))", with_text(repeated(repeated("a", 59'999) + "b", 9))) ==
        "error");
  CHECK(answer(R"(regexp("(*UTF)(?i)[\\x{100}-\\x{10ffff}]", "a"))") == "error");
  CHECK(answer(R"(regexp("needle$", text))", with_text(repeated("hay and ", 50'000) + "needle")) == "true");
}

TEST_CASE("a pattern may list thousands of names") {
  std::string pattern = "^(";
  for (int i = 0; i < 2000; ++i) pattern += fmt::format("user{}|", i);
  const Ad ad = with_text(pattern + "last)$");
  CHECK(answer("regexp(text, \"user1999\")", ad) == "true");
  CHECK(answer("regexp(text, \"somebody.else@a.rather.long.domain.example.org\")", ad) == "false");
  CHECK(answer("regexpMember(text, {" + repeated("\"nobody\",", 30) + "\"last\"})", ad) == "true");
}

}  // namespace startd::classad
