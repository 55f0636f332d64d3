// Cuts ClassAd text into tokens.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "slots/classad/operators.h"

namespace startd::classad {

struct Token {
  enum class Kind : std::uint8_t {
    end,
    invalid,  // `text` says why
    keyword,  // true, false, undefined or error
    integer,
    real,
    string,  // `text` is its content
    name,    // `text`
    op,
    punctuation,
  };

  bool is(char c) const { return kind == Kind::punctuation && source[0] == c; }
  bool is(Operator wanted) const { return kind == Kind::op && op == wanted; }

  Kind kind = Kind::end;
  Operator op{};
  std::string_view source;  // as written
  std::string text;
};

class Lexer {
 public:
  Lexer(std::string_view text, Syntax syntax) : rest_(text), syntax_(syntax) {}

  Token next();

 private:
  bool skip_blanks_and_comments();
  char peek(std::size_t ahead) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }
  std::size_t skip_digits(std::size_t from) const;
  Token take(Token::Kind kind, std::size_t length, std::string text = {});

  Token number();
  Token word();
  Token symbol();
  Token old_quoted();
  Token new_quoted();
  char unescape(std::size_t& position) const;

  std::string_view rest_;
  Syntax syntax_;
};

constexpr bool is_name_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

// The letters that follow a backslash in new syntax, and what they stand for.
inline constexpr std::string_view kEscapeLetters = "abfnrtv";
inline constexpr std::string_view kEscapedCharacters = "\a\b\f\n\r\t\v";

}  // namespace startd::classad
