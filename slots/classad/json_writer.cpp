#include <cmath>
#include <cstdint>

#include "probes/base/text.h"
#include "slots/classad/ad_text.h"
#include "slots/classad/printer.h"

namespace startd::classad {
namespace {

void append_json_escaped(std::string& out, std::string_view text) {
  constexpr std::string_view kSpecial = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  while (!text.empty()) {
    const auto [code, length] = first_character(text);
    const auto number = static_cast<std::uint32_t>(code);
    if (length == 0) {
      out += "\\uFFFD";
    } else if (code != '"' && code != '\\' && !is_hidden(code)) {
      out += text.substr(0, length);
    } else if (const std::size_t index = kSpecial.find(text[0]); index != std::string_view::npos) {
      out += {'\\', kLetters[index]};
    } else if (number > 0xffff) {
      out += fmt::format("\\u{:04X}\\u{:04X}", 0xd7c0 + (number >> 10), 0xdc00 + (number & 0x3ff));
    } else {
      out += fmt::format("\\u{:04X}", number);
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
