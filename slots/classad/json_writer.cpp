#include <cmath>

#include "slots/classad/ad_text.h"
#include "slots/classad/printer.h"

namespace startd::classad {
namespace {

// The length of the multi-byte character that the text starts with, or 0 if it is not valid UTF-8.
std::size_t utf8_length(std::string_view text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned>(static_cast<unsigned char>(text[i])); };
  const std::size_t length = byte(0) < 0xc2   ? 0
                             : byte(0) < 0xe0 ? 2
                             : byte(0) < 0xf0 ? 3
                             : byte(0) < 0xf5 ? 4
                                              : 0;
  if (length == 0 || length > text.size()) return 0;
  unsigned code = byte(0) & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte(i) & 0x3f);
  }
  const unsigned lowest = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  return code >= lowest && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

void append_json_escaped(std::string& out, std::string_view text) {
  constexpr std::string_view kSpecial = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  while (!text.empty()) {
    const auto c = static_cast<unsigned char>(text[0]);
    const std::size_t length = c < 0x80 ? 1 : utf8_length(text);
    if (length == 0) {
      out += "\\uFFFD";
    } else if (c >= ' ' && c != '"' && c != '\\') {
      out += text.substr(0, length);
    } else if (const std::size_t index = kSpecial.find(text[0]); index != std::string_view::npos) {
      out += {'\\', kLetters[index]};
    } else {
      out += fmt::format("\\u{:04X}", c);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
}

class JsonWriter {
 public:
  JsonWriter(std::string& out, bool indented) : out_(out), indented_(indented) {}

  void object(const Ad& ad) {
    block('{', ad, '}', [&](const Attribute& attribute) {
      out_ += json_quoted(attribute.name);
      out_ += ": ";
      value(attribute.expr);
    });
  }

 private:
  template <typename Items, typename Write>
  void block(char open, const Items& items, char close, Write write) {
    out_ += open;
    indent_ += 2;
    bool is_first = true;
    for (const auto& item : items) {
      if (!is_first) out_ += indented_ ? "," : ", ";
      if (indented_) print_new_line(out_, indent_);
      write(item);
      is_first = false;
    }
    indent_ -= 2;
    if (indented_) print_new_line(out_, indent_);
    out_ += close;
  }

  void value(const Expr& expr) {
    if (expr.ad()) return object(*expr.ad());
    if (expr.list()) return block('[', *expr.list(), ']', [&](const Expr& item) { value(item); });
    scalar(expr);
  }

  void scalar(const Expr& expr) {
    const Value literal = expr.literal().value_or(Value::error());
    if (literal.is_undefined()) {
      out_ += "null";
    } else if (literal.text()) {
      out_ += json_quoted(*literal.text());
    } else if (literal.real() && std::isfinite(*literal.real())) {
      print(out_, expr, {.syntax = Syntax::old_style});
    } else {
      out_ += "\"\\/Expr(";
      append_json_escaped(out_, expr.to_string(Syntax::new_style));
      out_ += ")\\/\"";
    }
  }

  std::string& out_;
  bool indented_;
  int indent_ = 0;
};

}  // namespace

std::string json_quoted(std::string_view text) {
  std::string out = "\"";
  append_json_escaped(out, text);
  out += '"';
  return out;
}

std::string to_json(const std::vector<Ad>& ads) {
  std::string out = "[\n";
  for (const Ad& ad : ads) {
    if (&ad != ads.data()) out += ",\n";
    JsonWriter(out, true).object(ad);
    out += '\n';
  }
  out += "]\n";
  return out;
}

std::string to_json_line(const Ad& ad) {
  std::string out;
  JsonWriter(out, false).object(ad);
  return out;
}

}  // namespace startd::classad
