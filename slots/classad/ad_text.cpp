#include "slots/classad/ad_text.h"

#include <algorithm>
#include <set>

#include "probes/base/text.h"
#include "slots/classad/json.h"
#include "slots/classad/parser.h"
#include "slots/classad/printer.h"

namespace startd::classad {
namespace {

// Before the `=` of a line, a name may also be a keyword or hold dots.
constexpr auto kFitsLineName = [](char c) { return is_name_character(c) || c == '.'; };

void print_line(std::string& out, std::string_view name, const Expr& expr, bool single_line) {
  if (!name.empty() && std::all_of(name.begin(), name.end(), kFitsLineName)) {
    out += name;
  } else {
    print_name(out, name, Syntax::old_style);
  }
  out += " = ";
  print(out, expr, {.syntax = Syntax::old_style, .single_line = single_line});
}

// Takes the name off the front of a line. Empty if there is none.
std::string take_line_name(std::string_view& line) {
  if (line.starts_with('\'')) {
    Token token = Lexer(line, Syntax::old_style).next();
    line.remove_prefix(token.source.size());
    return token.kind == Token::Kind::name ? std::move(token.text) : "";
  }
  std::string name(line.begin(), std::find_if_not(line.begin(), line.end(), kFitsLineName));
  line.remove_prefix(name.size());
  return name;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

// condor_q heads its output with "-- Schedd: ...", and condor_submit -dry-run has its progress around the ad.
bool is_remark(std::string_view line) {
  return line.starts_with('#') || line.starts_with("//") || line.starts_with("-- ") ||
         line == "Dry-Run job(s)" ||
         (!line.empty() && line.find_first_not_of('.') == std::string_view::npos) ||
         (!line.empty() && is_digit(line.front()) &&
          line.find(" job(s) dry-run to ") != std::string_view::npos);
}

// History files end each ad with a line of stars.
bool is_ad_separator(std::string_view line) { return line.empty() || line.starts_with("***"); }

enum class BlankLines : std::uint8_t { part_ads, part_repeats };

Result<std::vector<Ad>> parse_long_form(std::string_view text, BlankLines blank_lines) {
  std::vector<std::vector<Attribute>> blocks;
  bool after_separator = true;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    after_separator |= is_ad_separator(trim(line));
    if (is_ad_separator(trim(line)) || is_remark(trim(line))) continue;
    auto attribute = parse_attribute(line);
    if (!attribute) return fail("line {}: {}", number, attribute.error().message);
    if (std::exchange(after_separator, false)) blocks.emplace_back();
    blocks.back().push_back(*std::move(attribute));
  }

  std::vector<Ad> ads;
  std::vector<Attribute> attributes;
  std::set<std::string, LessNocase> names;
  for (std::vector<Attribute>& block : blocks) {
    const auto repeats = [&](const Attribute& attribute) { return names.contains(attribute.name); };
    if (!attributes.empty() && (blank_lines == BlankLines::part_ads || std::ranges::any_of(block, repeats))) {
      ads.emplace_back(std::exchange(attributes, {}));
      names.clear();
    }
    for (Attribute& attribute : block) {
      if (blank_lines == BlankLines::part_repeats && blocks.size() > 1) names.insert(attribute.name);
      attributes.push_back(std::move(attribute));
    }
  }
  if (!attributes.empty()) ads.emplace_back(std::move(attributes));
  return ads;
}

// The text from its first line that is neither blank nor a remark.
std::string_view without_heading(std::string_view text) {
  for (std::string_view rest = text; !rest.empty(); text = rest) {
    const std::string_view line = trim(take_line(rest));
    if (!line.empty() && !is_remark(line)) break;
  }
  return text;
}

Result<std::vector<Ad>> parse_any_form(std::string_view text, BlankLines blank_lines) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    return fail("line 1: this is UTF-16; save it as UTF-8");
  text = without_byte_order_mark(text);
  const std::string_view body = without_heading(text);
  const std::size_t from = text.size() - body.size();
  Lexer lexer(body, Syntax::new_style);
  const Token first = lexer.next();
  if (!first.is('[') && !first.is('{')) return parse_long_form(text, blank_lines);
  // The two syntaxes swap their brackets. `[]` is taken for what `condor_q -json` says of no ads.
  const Token second = lexer.next();
  const bool is_json =
      first.is('{') ? !second.is('[') : second.is('{') || (second.is(']') && lexer.next().source.empty());
  return is_json ? parse_json_ads(text, from) : Parser(text, Syntax::new_style, from).whole_ads();
}

}  // namespace

Result<std::vector<Ad>> parse_ads(std::string_view text) {
  return parse_any_form(text, BlankLines::part_ads);
}

Result<Ad> parse_ad(std::string_view text) {
  std::vector<Ad> ads = TRY(parse_any_form(text, BlankLines::part_repeats));
  if (ads.size() > 1) return fail("expected one ad, found {}", ads.size());
  return ads.empty() ? Ad() : std::move(ads[0]);
}

Result<Attribute> parse_attribute(std::string_view line, int* terms) {
  constexpr std::size_t kShownBytes = 60;
  // Scripts end their lines as the new syntax does, and HTCondor lets them.
  if (const std::string_view bare = trim(line); bare.ends_with(';'))
    line = line.substr(0, &bare.back() - line.data());
  std::string_view rest = trim(line);
  std::string name = take_line_name(rest);
  rest = trim(rest);
  if (name.empty() || !rest.starts_with('=')) {
    return fail("expected 'Name = expression', found '{}'", printable(trim(line).substr(0, kShownBytes)));
  }
  Parser parser(line, Syntax::old_style, rest.data() + 1 - line.data());
  auto expr = parser.whole_expression();
  if (terms != nullptr) *terms = parser.terms();
  if (!expr) return fail("{}: {}", printable(name.substr(0, kShownBytes)), expr.error().message);
  return Attribute{std::move(name), *std::move(expr)};
}

std::string to_wire_line(std::string_view name, const Expr& expr) {
  std::string line;
  print_line(line, name, expr, false);
  return line;
}

std::string to_long_form(const Ad& ad) {
  return to_long_form_without(ad, [](std::string_view) { return false; });
}

std::string to_long_form_without(const Ad& ad, bool (*is_left_out)(std::string_view name)) {
  std::string text;
  for (const auto& [name, expr] : ad) {
    if (is_left_out(name)) continue;
    print_line(text, name, expr, true);
    text += '\n';
  }
  return text;
}

std::string to_new_syntax(const Ad& ad) {
  std::string text;
  print(text, ad, {});
  return text;
}

}  // namespace startd::classad
