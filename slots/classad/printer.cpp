#include "slots/classad/printer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "probes/base/text.h"
#include "slots/classad/lexer.h"
#include "slots/classad/node.h"
#include "slots/classad/times.h"

namespace startd::classad {
namespace {

// Appends the start of the text that no syntax escapes, which is mostly all of it, and returns the rest.
std::string_view print_plain_start(std::string& out, std::string_view text, char quote) {
  const auto is_plain = [quote](char c) { return c >= ' ' && c <= '~' && c != quote && c != '\\'; };
  const std::size_t length = std::ranges::find_if_not(text, is_plain) - text.begin();
  out += text.substr(0, length);
  return text.substr(length);
}

void print_new_quoted(std::string& out, std::string_view text, char quote) {
  out += quote;
  for (const char c : print_plain_start(out, text, quote)) {
    if (c >= ' ' && c <= '~') {
      if (c == quote || c == '\\') out += '\\';
      out += c;
    } else if (const std::size_t index = kEscapedCharacters.find(c); index != std::string_view::npos) {
      out += {'\\', kEscapeLetters[index]};
    } else {
      out += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
    }
  }
  out += quote;
}

// The content only, without quotes around it.
void print_old_content(std::string& out, std::string_view text, char quote, bool single_line) {
  for (const char c : print_plain_start(out, text, quote)) {
    if (c == quote) {
      out += {'\\', c};
    } else if (c == '\0') {
      out += "\\000";
    } else if (single_line && (c == '\n' || c == '\r')) {
      out += c == '\n' ? "\\n" : "\\r";
    } else {
      out += c;
    }
  }
}

class Printer {
 public:
  Printer(std::string& out, PrintOptions options) : out_(out), options_(options) {}

  // `is_last` says that nothing follows the expression on its line.
  void expression(const Expr& expr, bool is_last = false) {
    if (const std::string* text = Node::text_of(expr)) return string(*text, is_last);
    if (!Node::of(expr)) return literal(*expr.literal());
    const Node& node = *Node::of(expr);
    switch (node.kind) {
      case Node::Kind::time: return literal(*expr.literal());
      case Node::Kind::root_name: out_ += '.'; [[fallthrough]];
      case Node::Kind::name: return name(node.name);
      case Node::Kind::select: return select(node);
      case Node::Kind::subscript: expression(node.children[0]); return enclosed('[', node.children[1], ']');
      case Node::Kind::parentheses: return enclosed('(', node.children[0], ')');
      case Node::Kind::unary: infix(node.operators()[0], ""); return expression(node.children[0], is_last);
      case Node::Kind::chain: return chain(node, is_last);
      case Node::Kind::conditional: return conditional(node, is_last);
      case Node::Kind::call: return call(node);
      case Node::Kind::list: return list(node.children);
      case Node::Kind::ad: return ad(node.ad());
    }
  }

  // Shorter names come first, as in HTCondor 25, because string() shows the order.
  void ad(const Ad& content) {
    std::vector<const Attribute*> attributes;
    for (const Attribute& attribute : content) attributes.push_back(&attribute);
    std::stable_sort(attributes.begin(), attributes.end(),
                     [](const Attribute* a, const Attribute* b) { return a->name.size() < b->name.size(); });
    open_block('[', kAdIndent);
    for (const Attribute* attribute : attributes) {
      if (attribute != attributes.front()) out_ += "; ";
      if (options_.indented) print_new_line(out_, indent_);
      name(attribute->name);
      out_ += " = ";
      expression(attribute->expr);
    }
    close_block(']', kAdIndent);
  }

 private:
  void literal(const Value& value) {
    switch (value.type()) {
      case Value::Type::error: out_ += "error"; break;
      case Value::Type::boolean: out_ += value.is_true() ? "true" : "false"; break;
      case Value::Type::integer: out_ += std::to_string(*value.integer()); break;
      case Value::Type::real: print_real(out_, *value.real(), options_.syntax); break;
      case Value::Type::absolute_time:
        out_ += "absTime(\"" + format_time(*value.absolute_time()) + "\")";
        break;
      case Value::Type::relative_time:
        out_ += "relTime(\"" + format_time(*value.relative_time()) + "\")";
        break;
      default: out_ += "undefined";
    }
  }

  // In old syntax a final backslash would escape the closing quote, and a quote before a line break would
  // close the string. Such a string is written as a call that gives it, lest the rest be read as code.
  void string(std::string_view text, bool is_last) {
    if (options_.syntax == Syntax::new_style) return print_new_quoted(out_, text, '"');
    const auto next_cut = [&] { return options_.single_line ? std::string_view::npos : text.find("\"\n"); };
    if (next_cut() == std::string_view::npos) return old_piece(text, is_last);
    out_ += "strcat(";
    for (std::size_t cut = next_cut(); cut != std::string_view::npos; cut = next_cut()) {
      old_piece(text.substr(0, cut + 1), false);
      out_ += ',';
      text.remove_prefix(cut + 1);
    }
    old_piece(text, false);
    out_ += ')';
  }

  void old_piece(std::string_view text, bool is_last) {
    const bool needs_padding = !is_last && text.ends_with('\\');
    out_ += needs_padding ? "substr(\"" : "\"";
    print_old_content(out_, text, '"', options_.single_line);
    out_ += needs_padding ? " \",0,-1)" : "\"";
  }

  void name(std::string_view text) {
    // HTCondor counts this one among the keywords when it prints.
    if (equals_nocase(text, "parent")) return print_new_quoted(out_, text, '\'');
    print_name(out_, text, options_.syntax);
  }

  void select(const Node& node) {
    expression(node.children[0]);
    // A dot after an integer would be read as a decimal point.
    out_ += node.children[0].literal().value_or(Value()).type() == Value::Type::integer ? " ." : ".";
    print_name(out_, node.name, options_.syntax);
  }

  void enclosed(char open, const Expr& inner, char close) {
    out_ += open;
    expression(inner);
    out_ += close;
  }

  void infix(Operator op, std::string_view after) {
    out_ += ' ';
    out_ += spelling(op, options_.syntax);
    out_ += after;
  }

  void chain(const Node& node, bool is_last) {
    for (std::size_t i = 0; i < node.children.size(); ++i) {
      if (i > 0) infix(node.operators()[i - 1], " ");
      expression(node.children[i], is_last && i + 1 == node.children.size());
    }
  }

  void conditional(const Node& node, bool is_last) {
    expression(node.children[0]);
    out_ += " ? ";
    expression(node.children[1]);
    out_ += " : ";
    expression(node.children[2], is_last);
  }

  void call(const Node& node) {
    print_name(out_, node.name, options_.syntax);
    out_ += '(';
    for (const Expr& argument : node.children) {
      if (&argument != node.children.data()) out_ += ',';
      expression(argument);
    }
    out_ += ')';
  }

  void list(const std::vector<Expr>& items) {
    open_block('{', kListIndent);
    for (const Expr& item : items) {
      if (&item != items.data()) out_ += ',';
      if (options_.indented) print_new_line(out_, indent_);
      expression(item);
    }
    close_block('}', kListIndent);
  }

  void open_block(char bracket, int step) {
    if (options_.indented) print_new_line(out_, indent_ + step);
    indent_ += 2 * step;
    out_ += bracket;
    if (!options_.indented) out_ += ' ';
  }

  void close_block(char bracket, int step) {
    indent_ -= 2 * step;
    if (options_.indented) {
      print_new_line(out_, indent_ + step);
    } else {
      out_ += ' ';
    }
    out_ += bracket;
  }

  static constexpr int kListIndent = 3;
  static constexpr int kAdIndent = 4;

  std::string& out_;
  PrintOptions options_;
  int indent_ = 0;
};

}  // namespace

void print(std::string& out, const Expr& expr, PrintOptions options) {
  Printer(out, options).expression(expr, true);
}

void print(std::string& out, const Ad& ad, PrintOptions options) { Printer(out, options).ad(ad); }

void print_name(std::string& out, std::string_view name, Syntax syntax) {
  if (is_plain_name(name)) {
    out += name;
  } else if (syntax == Syntax::new_style) {
    print_new_quoted(out, name, '\'');
  } else {
    out += '\'';
    print_old_content(out, name, '\'', true);
    // Old syntax cannot spell a name that ends in a backslash.
    out += name.ends_with('\\') ? " '" : "'";
  }
}

void print_real(std::string& out, double value, Syntax syntax) {
  if (!std::isfinite(value)) {
    out += std::isnan(value) ? "real(\"NaN\")" : value < 0 ? "real(\"-INF\")" : "real(\"INF\")";
    return;
  }
  const bool is_short = syntax == Syntax::old_style || value == 0;
  std::array<char, 32> buffer{};
  char* end =
      std::to_chars(buffer.begin(), buffer.end(), value,
                    is_short ? std::chars_format::general : std::chars_format::scientific, is_short ? 16 : 15)
          .ptr;
  std::replace(buffer.data(), end, 'e', 'E');
  const std::string_view text(buffer.data(), end);
  out += text;
  if (text.find_first_of(".E") == std::string_view::npos) out += ".0";
}

void print_new_line(std::string& out, int indent) {
  constexpr int kWidestIndent = 48;
  out += '\n';
  out.append(std::min(indent, kWidestIndent), ' ');
}

}  // namespace startd::classad
