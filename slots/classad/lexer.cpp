#include "slots/classad/lexer.h"

#include <algorithm>

#include "probes/base/text.h"
#include "slots/classad/expr.h"

namespace startd::classad {
namespace {

constexpr const char* kUnclosedQuote = "a quote is not closed";
constexpr const char* kNulInString = "a string cannot hold a NUL character";

bool is_literal_keyword(std::string_view word) {
  return equals_nocase(word, "true") || equals_nocase(word, "false") || equals_nocase(word, "undefined") ||
         equals_nocase(word, "error");
}

bool is_octal_digit(char c) { return c >= '0' && c <= '7'; }

Token::Kind kind_of_quoted(char quote) { return quote == '"' ? Token::Kind::string : Token::Kind::name; }

}  // namespace

bool is_plain_name(std::string_view name) {
  return !name.empty() && !is_digit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return is_name_character(c); }) &&
         !is_literal_keyword(name) && !equals_nocase(name, "is") && !equals_nocase(name, "isnt");
}

Token Lexer::next() {
  if (!skip_blanks_and_comments()) return take(Token::Kind::invalid, 2, "a comment is not closed");
  if (rest_.empty()) return take(Token::Kind::end, 0);
  const char first = rest_[0];
  if (is_digit(first) || (first == '.' && is_digit(peek(1)))) return number();
  if (is_name_character(first)) return word();
  if (first == '"' || first == '\'') return syntax_ == Syntax::old_style ? old_quoted() : new_quoted();
  return symbol();
}

bool Lexer::skip_blanks_and_comments() {
  while (!rest_.empty()) {
    if (is_space(rest_[0])) {
      rest_.remove_prefix(1);
    } else if (rest_[0] == '/' && peek(1) == '/') {
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    } else if (rest_[0] == '/' && peek(1) == '*') {
      const std::size_t close = rest_.find("*/", 2);
      if (close == std::string_view::npos) return false;
      rest_.remove_prefix(close + 2);
    } else {
      break;
    }
  }
  return true;
}

std::size_t Lexer::skip_digits(std::size_t from) const {
  while (is_digit(peek(from))) ++from;
  return from;
}

Token Lexer::take(Token::Kind kind, std::size_t length, std::string text) {
  Token token{.kind = kind, .source = rest_.substr(0, length), .text = std::move(text)};
  rest_.remove_prefix(token.source.size());
  return token;
}

Token Lexer::number() {
  const std::size_t whole = skip_digits(0);
  std::size_t end = whole;
  if (peek(end) == '.') {
    if (!is_digit(peek(end + 1)))
      return take(Token::Kind::invalid, end, "a decimal point needs a digit after it");
    end = skip_digits(end + 1);
  }
  if (to_lower(peek(end)) == 'e') {
    end += peek(end + 1) == '+' || peek(end + 1) == '-' ? 2 : 1;
    if (!is_digit(peek(end))) return take(Token::Kind::invalid, end, "an exponent needs a digit");
    end = skip_digits(end);
  }
  if (end > whole) return take(Token::Kind::real, end);
  if (rest_[0] == '0' && whole > 1) return take(Token::Kind::invalid, end, "an integer cannot start with 0");
  return take(Token::Kind::integer, end);
}

Token Lexer::word() {
  std::size_t end = 1;
  while (is_name_character(peek(end))) ++end;
  const std::string_view word = rest_.substr(0, end);
  if (is_literal_keyword(word)) return take(Token::Kind::keyword, end);
  if (!equals_nocase(word, "is") && !equals_nocase(word, "isnt"))
    return take(Token::Kind::name, end, std::string(word));
  Token token = take(Token::Kind::op, end);
  token.op = end == 2 ? Operator::identical : Operator::not_identical;
  return token;
}

Token Lexer::symbol() {
  if (const auto op = leading_operator(rest_)) {
    Token token = take(Token::Kind::op, spelling(*op, Syntax::old_style).size());
    token.op = *op;
    return token;
  }
  if (std::string_view("()[]{},;.?:=").find(rest_[0]) != std::string_view::npos) {
    return take(Token::Kind::punctuation, 1);
  }
  return take(Token::Kind::invalid, 1,
              fmt::format("unexpected character '{}'", printable(rest_.substr(0, 1))));
}

// A backslash before a quote escapes it, unless that quote ends a line: "C:\" is a whole string.
Token Lexer::old_quoted() {
  const char quote = rest_[0];
  std::string text;
  for (std::size_t start = 1;;) {
    const std::size_t end = rest_.find(quote, start);
    if (end == std::string_view::npos) return take(Token::Kind::invalid, 1, kUnclosedQuote);
    text += rest_.substr(start, end - start);
    start = end + 1;
    const bool ends_line =
        peek(start) == '\n' || rest_.find_first_not_of(kWhitespace, start) == std::string_view::npos;
    if (rest_[end - 1] != '\\' || ends_line) {
      if (text.find('\0') != std::string::npos) return take(Token::Kind::invalid, 1, kNulInString);
      return take(kind_of_quoted(quote), start, std::move(text));
    }
    text.back() = quote;
  }
}

// As in C, neighbouring strings are joined.
Token Lexer::new_quoted() {
  const char quote = rest_[0];
  std::string text;
  for (std::size_t position = 1; position < rest_.size();) {
    char c = rest_[position++];
    if (c == quote) {
      const std::size_t next = rest_.find_first_not_of(kWhitespace, position);
      if (peek(next) != quote) return take(kind_of_quoted(quote), position, std::move(text));
      position = next + 1;
      continue;
    }
    if (c == '\\' && position < rest_.size()) c = unescape(position);
    if (c == '\0') return take(Token::Kind::invalid, 1, kNulInString);
    text += c;
  }
  return take(Token::Kind::invalid, 1, kUnclosedQuote);
}

// Reads what follows a backslash.
char Lexer::unescape(std::size_t& position) const {
  const char first = rest_[position++];
  if (const std::size_t index = kEscapeLetters.find(first); index != std::string_view::npos) {
    return kEscapedCharacters[index];
  }
  if (!is_octal_digit(first)) return first;
  int code = first - '0';
  for (int more = first <= '3' ? 2 : 1; more > 0 && is_octal_digit(peek(position)); --more) {
    code = code * 8 + (rest_[position++] - '0');
  }
  return static_cast<char>(code);
}

}  // namespace startd::classad
