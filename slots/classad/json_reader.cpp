#include <charconv>
#include <cstdlib>

#include "probes/base/text.h"
#include "slots/classad/json.h"
#include "slots/classad/limits.h"
#include "slots/classad/parser.h"

namespace startd::classad {
namespace {

void append_utf8(std::string& out, unsigned code) {
  const int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const unsigned lead = following == 0 ? 0 : 0xff80U >> following;
  out += static_cast<char>(lead | code >> (6 * following));
  for (int i = following - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
}

class JsonReader {
 public:
  explicit JsonReader(std::string_view text) : rest_(text) {}

  std::size_t bytes_left() const { return rest_.size(); }

  Result<std::vector<Ad>> ads() {
    std::vector<Ad> ads;
    const auto read_ad = [&]() -> Result<> {
      terms_ = 0;
      ads.push_back(TRY(object(0)));
      return {};
    };
    for (skip_blanks(); !rest_.empty(); skip_blanks()) TRY(accept("[") ? each_item("]", read_ad) : read_ad());
    return ads;
  }

  Result<Expr> sole_value() {
    Expr expr = TRY(value(0));
    if (!trim(rest_).empty()) return expected("the end");
    return expr;
  }

 private:
  void skip_blanks() {
    while (!rest_.empty() && is_space(rest_[0])) rest_.remove_prefix(1);
  }

  bool accept(std::string_view word) {
    skip_blanks();
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  Error expected(std::string_view wanted) const {
    if (rest_.empty()) return fail("expected {}, found the end", wanted);
    return fail("expected {}, found '{}'", wanted, printable(rest_.substr(0, 1)));
  }

  template <typename Read>
  Result<> each_item(std::string_view close, Read read) {
    if (accept(close)) return {};
    do {
      TRY(read());
    } while (accept(","));
    if (!accept(close)) return expected(fmt::format("',' or '{}'", close));
    return {};
  }

  Result<Ad> object(int depth) {
    if (!accept("{")) return expected("'{'");
    std::vector<Attribute> attributes;
    TRY(each_item("}", [&]() -> Result<> {
      if (!accept("\"")) return expected("an attribute name in quotes");
      std::string name = TRY(string());
      if (name.empty()) return fail("an attribute name cannot be empty");
      if (!accept(":")) return expected("':'");
      Expr expr = TRY(value(depth));
      attributes.push_back({std::move(name), std::move(expr)});
      return {};
    }));
    return Ad(std::move(attributes));
  }

  Result<Expr> array(int depth) {
    std::vector<Expr> items;
    TRY(each_item("]", [&]() -> Result<> {
      items.push_back(TRY(value(depth)));
      return {};
    }));
    return Expr(std::move(items));
  }

  Result<> count_terms(int more) {
    terms_ += more;
    if (terms_ > kMaxTerms) return fail("more than {} terms", kMaxTerms);
    return {};
  }

  // `depth` counts the lists and ads around the value, inside its attribute.
  Result<Expr> value(int depth) {
    TRY(count_terms(1));
    skip_blanks();
    if (!rest_.starts_with('[') && !rest_.starts_with('{')) return scalar(depth);
    if (depth >= kMaxNesting) return fail("nested more than {} deep", kMaxNesting);
    if (accept("[")) return array(depth + 1);
    return Expr(TRY(object(depth + 1)));
  }

  Result<Expr> scalar(int depth) {
    if (accept("\"")) return string_or_expression(depth);
    if (accept("true")) return Expr(true);
    if (accept("false")) return Expr(false);
    if (accept("null")) return Expr();
    return number();
  }

  Result<Expr> number() {
    const std::string text(rest_.substr(0, rest_.find_first_not_of("+-.0123456789eE")));
    char* end = nullptr;
    const double real = std::strtod(text.c_str(), &end);
    if (text.empty() || *end != '\0') return expected("a value");
    rest_.remove_prefix(text.size());
    const auto integer = parse_integer(text);
    return integer ? Expr(*integer) : Expr(real);
  }

  Result<Expr> string_or_expression(int depth) {
    constexpr std::string_view kOpen = "/Expr(";
    constexpr std::string_view kClose = ")/";
    const bool is_marked = rest_.starts_with("\\/Expr(");
    std::string text = TRY(string());
    if (!is_marked || !text.ends_with(kClose)) return Expr(std::move(text));
    const std::string_view source =
        std::string_view(text).substr(kOpen.size(), text.size() - kOpen.size() - kClose.size());
    Parser parser(source, Syntax::new_style);
    Expr expr = TRY(in_context("in Expr()", parser.whole_expression()));
    TRY(count_terms(parser.terms()));
    if (Node::of(expr) && depth + Node::of(expr)->height > kMaxNesting)
      return fail("nested more than {} deep", kMaxNesting);
    return expr;
  }

  // After the opening quote.
  Result<std::string> string() {
    std::string text;
    while (!rest_.empty() && rest_[0] != '\n') {
      const char c = rest_[0];
      rest_.remove_prefix(1);
      if (c == '"') {
        if (text.find('\0') != std::string::npos) return fail("a string cannot hold a NUL character");
        return text;
      }
      if (c == '\\') {
        append_utf8(text, TRY(escape()));
      } else {
        text += c;
      }
    }
    return fail("a quote is not closed");
  }

  // After the backslash.
  Result<unsigned> escape() {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    if (const std::size_t index = rest_.empty() ? std::string_view::npos : kLetters.find(rest_[0]);
        index != std::string_view::npos) {
      rest_.remove_prefix(1);
      return static_cast<unsigned>(kMeanings[index]);
    }
    const unsigned first = TRY(code_unit());
    if (first < 0xd800 || first > 0xdfff) return first;
    if (first < 0xdc00 && rest_.starts_with("\\u")) {
      rest_.remove_prefix(1);
      const unsigned second = TRY(code_unit());
      if (second >= 0xdc00 && second <= 0xdfff) return 0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00);
    }
    return fail("half of a surrogate pair in a string");
  }

  // `uXXXX`
  Result<unsigned> code_unit() {
    constexpr std::size_t kLength = 5;
    unsigned unit = 0;
    if (rest_.size() < kLength || rest_[0] != 'u' ||
        std::from_chars(rest_.data() + 1, rest_.data() + kLength, unit, 16).ptr != rest_.data() + kLength) {
      return expected("a JSON escape after the backslash");
    }
    rest_.remove_prefix(kLength);
    return unit;
  }

  std::string_view rest_;
  int terms_ = 0;
};

}  // namespace

Result<Expr> parse_json_value(std::string_view text) { return JsonReader(text).sole_value(); }

Result<std::vector<Ad>> parse_json_ads(std::string_view text, std::size_t from) {
  JsonReader reader(text.substr(from));
  auto ads = reader.ads();
  if (ads) return ads;
  return fail("line {}: {}", TextPosition(text, text.size() - reader.bytes_left()).line, ads.error().message);
}

}  // namespace startd::classad
