// Builds expressions and ads from text in old or new syntax. A parser is good for one call.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "slots/classad/lexer.h"
#include "slots/classad/node.h"

namespace startd::classad {

class Parser {
 public:
  // Starts at offset `from`. The text before it only counts for the position in a message.
  Parser(std::string_view text, Syntax syntax, std::size_t from = 0);

  Result<Expr> whole_expression();
  // `[...] [...]` or `{ [...], [...] }`. A failure starts with "line N: ".
  Result<std::vector<Ad>> whole_ads();
  // How many it has read, as kMaxTerms counts them.
  int terms() const { return terms_; }

 private:
  class Descent;
  struct Problem {
    std::string message;
    std::size_t offset = 0;
  };

  // After the first problem these only unwind: every token is then the end.
  void report(std::string message, const char* where = nullptr);
  void report_expected(std::string_view wanted);
  void advance();
  bool accept(char punctuation);
  void expect(char punctuation);
  std::string name();
  void count_term();
  Expr build(Node node);

  Expr expression();
  Expr conditional(Expr condition);
  Expr binary(int lowest_precedence);
  Expr chain(Expr first);
  Expr unary();
  Expr prefixed();
  Expr with_postfixes(Expr base);
  Expr postfix(Expr base);
  Expr or_else(Expr left, Expr right);
  Expr primary();
  Expr literal(std::string_view sign = "");
  Expr bracketed();
  Expr name_or_call();
  Expr time_literal(const Node& call, const char* where);
  std::vector<Expr> items(char close);
  Ad attributes();

  std::string_view text_;
  Lexer lexer_;
  Token token_;
  std::optional<Problem> problem_;
  int depth_ = 0;
  int terms_ = 0;
};

// Of an offset in a text, counted from 1.
struct TextPosition {
  TextPosition(std::string_view text, std::size_t offset);
  std::size_t line;
  std::size_t column;
};

}  // namespace startd::classad
