// Parses the input as ads, as an expression and as a user map, then evaluates and prints what it got.
#include "slots/classad/ad_text.h"
#include "slots/classad/json.h"
#include "slots/classad/json_scanner.h"
#include "slots/classad/user_maps.h"
#include "tests/fuzz/target.h"

namespace startd::fuzz {
namespace {

using classad::Ad;
using classad::Syntax;

void evaluate_and_print(const classad::Expr& expr, const Ad& my, const classad::UserMaps& maps) {
  static const Ad target =
      must(classad::parse_ad(R"([Cpus = 4; Owner = "ann"; L = {1, "a", [b = 2.5]}; Back = TARGET.A])"));
  const classad::EvalOptions options{.now = 1'700'000'000, .user_maps = &maps};
  const classad::Value value = classad::evaluate(expr, &my, &target, options);
  value.to_string(Syntax::old_style);
  value.to_string(Syntax::new_style);
  // A list's items are evaluated only on demand.
  if (value.list()) {
    for (const classad::Value& item :
         classad::evaluate_items(expr, &my, &target, options).value_or(std::vector<classad::Value>()))
      item.to_string();
  }
  expr.references();
  classad::Expr::all_of(expr.clauses()).to_string();
}

void check_printing(const Ad& ad) {
  const std::string text = classad::to_new_syntax(ad);
  // Claim records depend on this.
  const Ad again = must(in_context(text, classad::parse_ad(text)));
  require(again.size() == ad.size(), "new syntax keeps every attribute");
  (void)classad::parse_ads(classad::to_json({ad}));

  std::size_t lines = 0;
  for (const char character : classad::to_long_form(ad)) lines += character == '\n';
  require(lines <= ad.size(), "no value poses as another attribute in the long form");
}

// The names and values that the scanner finds in pieces of this size, or its complaint.
Result<std::vector<std::string>> scanned(std::string_view input, std::size_t piece) {
  std::vector<std::string> found;
  const auto note = [&](std::span<const classad::RawAttribute> raw) {
    found.emplace_back();
    for (const auto& [name, value] : raw) {
      found.back().append(name).append(value);
      (void)classad::parse_json_value(value);
    }
  };
  classad::JsonScanner scanner;
  std::string buffer;
  do {
    buffer += input.substr(0, piece);
    input.remove_prefix(std::min(piece, input.size()));
    buffer.erase(0, TRY(scanner.scan(buffer, input.empty(), note)));
  } while (!input.empty());
  return found;
}

void check_scanning(std::string_view input) {
  const auto whole = scanned(input, input.size());
  const auto in_pieces = scanned(input, 7);
  require(whole ? in_pieces && *whole == *in_pieces
                : !in_pieces && whole.error().message == in_pieces.error().message,
          "the size of the pieces does not matter");
  if (const auto ads = classad::parse_json_ads(input, 0))
    require(whole && whole->size() == ads->size(), "the scanner finds the ads that the parser does");
}

}  // namespace

void fuzz_classad(std::string_view input) {
  check_scanning(input);
  classad::UserMaps maps;
  if (maps.add("m", input)) evaluate_and_print(must(classad::parse_expr(R"(userMap("m", Owner))")), {}, maps);
  for (const Syntax syntax : {Syntax::old_style, Syntax::new_style}) {
    if (const auto expr = classad::parse_expr(input, syntax)) evaluate_and_print(*expr, {}, maps);
  }
  for (const Ad& ad : classad::parse_ads(input).value_or({})) {
    check_printing(ad);
    // Each evaluation may use up its whole allowance.
    int left = 8;
    for (auto next = ad.begin(); next != ad.end() && left-- > 0; ++next)
      evaluate_and_print(next->expr, ad, maps);
  }
}

}  // namespace startd::fuzz
