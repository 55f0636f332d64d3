#include <random>

#include "probes/base/text.h"
#include "tests/unit/classad/helpers.h"

namespace startd::classad {
namespace {

// Writes random expressions in new syntax.
class ExpressionWriter {
 public:
  // `pieces` are what strings are made of.
  ExpressionWriter(unsigned seed, std::vector<std::string> pieces)
      : random_(seed), pieces_(std::move(pieces)) {}

  std::string expression(int depth) {
    const auto inner = [&] { return expression(depth - 1); };
    switch (depth == 0 ? 0 : below(12)) {
      case 0: return atom();
      case 1: return concatenated({one_of("- + ! ~"), inner()});
      case 2: return concatenated({"(", inner(), ")"});
      case 3: return concatenated({inner(), "?", inner(), ":", inner()});
      case 4: return concatenated({inner(), "? :", inner()});
      case 5: return concatenated({inner(), "[", inner(), "]"});
      case 6: return concatenated({inner(), ".", name()});
      case 7: return concatenated({"{", inner(), ",", inner(), "}"});
      case 8: return concatenated({"[", name(), "=", inner(), ";", name(), "=", inner(), "]"});
      case 9: return concatenated({one_of("strcat quantize member noSuch"), "(", inner(), ",", inner(), ")"});
      default:
        return concatenated(
            {inner(), one_of("|| && | ^ & == != is =!= < <= > >= << >> >>> + - * / % ?:"), inner()});
    }
  }

  std::string name() { return one_of("a Bb _c9 MY TARGET parent 'true' 'is' 'x-y' '1' 'it\\'s'"); }

  std::string string() {
    std::string text;
    for (std::size_t length = below(5); length > 0; --length) text += pieces_[below(pieces_.size())];
    return text;
  }

  std::size_t below(std::size_t bound) { return random_() % bound; }

 private:
  // Braces fix the order in which the parts are drawn.
  static std::string concatenated(const std::vector<std::string>& parts) { return join(parts, " "); }

  std::string one_of(std::string_view words) {
    const std::vector<std::string> choices = split(words, " ");
    return choices[below(choices.size())];
  }

  std::string atom() {
    switch (below(5)) {
      case 0: return name();
      case 1: return Value(string()).to_string(Syntax::new_style);
      case 2: return std::to_string(static_cast<std::int64_t>(random_()) >> 7);
      case 3:
        return fmt::format("{}e{}", random_() % 1'000'000'000'000'000,
                           static_cast<int>(below(2)) * 250 - 200);
      default:
        return one_of(
            "true false undefined error 0 1 -1 0.0 -0.0 2.5 9223372036854775807 -9223372036854775808 {} [] "
            ".a "
            "real(\"INF\") relTime(\"-3+04:05:06.5\") absTime(\"2024-02-29T01:02:03-05:30\")");
    }
  }

  std::mt19937_64 random_;
  std::vector<std::string> pieces_;
};

// Calls `check` with ads of one random attribute.
template <typename Check>
void for_random_ads(const std::vector<std::string>& string_pieces, Check check) {
  ExpressionWriter writer(1, string_pieces);
  for (int i = 0; i < 1500; ++i) {
    const std::string name = writer.name();
    const std::string text = fmt::format("[{} = {}]", name, writer.expression(i % 5));
    INFO(text);
    check(ad_of(text));
  }
}

}  // namespace

TEST_CASE("new syntax reads back as the same tree") {
  for_random_ads({"a", "\\", "\"", "'", "\n", "\x01", "7", "\xff", "é"},
                 [](const Ad& ad) { REQUIRE(ad_of(to_new_syntax(ad)) == ad); });
}

TEST_CASE("JSON reads back as the same tree") {
  for_random_ads({"a", "\\", "\"", "\n", "\x01", "é", "/Expr(", ")/"}, [](const Ad& ad) {
    REQUIRE(ad_of(to_json({ad})) == ad);
    REQUIRE(ad_of(to_json_line(ad)) == ad);
  });
}

TEST_CASE("old syntax reads back as the same tree") {
  for_random_ads({"a", "\\n", "\"", "\\\"", "'", " ", "\xff", "//"},
                 [](const Ad& ad) { REQUIRE(ad_of(to_long_form(ad)) == ad); });
}

TEST_CASE("any string keeps its value on the wire") {
  ExpressionWriter writer(2, {"a", "\\", "\"", "\n", "\r", " ", ","});
  for (int i = 0; i < 2000; ++i) {
    const Value text = writer.string();
    INFO(text.to_string(Syntax::new_style));
    REQUIRE(evaluate(must(parse_attribute(to_wire_line("A", Expr(text)))).expr) == text);
    const Expr pair(std::vector{Expr(text), Expr(text)});
    REQUIRE(evaluate_items(must(parse_attribute(to_wire_line("A", pair))).expr) == std::vector{text, text});
  }
}

TEST_CASE("damaged text is refused with its line, or read and evaluated") {
  ExpressionWriter damage(3, {"\"", "\\", "'", "(", "]", "{", "\n", "/*", "\xff", ".", "e"});
  for_random_ads({"a", "\\", "\""}, [&](const Ad& ad) {
    const std::size_t form = damage.below(3);
    std::string text = form == 0 ? to_long_form(ad) : form == 1 ? to_new_syntax(ad) : to_json_line(ad);
    const std::size_t place = damage.below(text.size());
    const std::size_t length = damage.below(3);
    text.replace(place, length, damage.string());
    INFO(text);
    const auto ads = parse_ads(text);
    if (!ads) REQUIRE(ads.error().message.starts_with("line "));
    for (const Ad& read : ads.value_or({})) {
      for (const Attribute& attribute : read)
        REQUIRE_FALSE(read.evaluate(attribute.name).to_string().empty());
    }
  });
}

}  // namespace startd::classad
