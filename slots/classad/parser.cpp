#include "slots/classad/parser.h"

#include <algorithm>
#include <cstdlib>

#include "probes/base/text.h"
#include "slots/classad/functions.h"
#include "slots/classad/limits.h"
#include "slots/classad/times.h"

namespace startd::classad {
namespace {

int binary_precedence(const Token& token) {
  const bool is_binary = token.kind == Token::Kind::op && precedence(token.op) < kUnaryPrecedence;
  return is_binary ? precedence(token.op) : kConditionalPrecedence;
}

bool is_prefix_operator(const Token& token) {
  return token.is(Operator::minus) || token.is(Operator::plus) || token.is(Operator::logical_not) ||
         token.is(Operator::bit_not);
}

Expr keyword_literal(std::string_view word) {
  switch (to_lower(word[0])) {
    case 't': return Expr(true);
    case 'f': return Expr(false);
    case 'e': return Expr(Value::error());
    default: return {};
  }
}

// HTCondor 25 reads an integer beyond 64 bits as 0 (lexer.cpp).
Expr number_literal(Token::Kind kind, const std::string& text) {
  return kind == Token::Kind::real ? Expr(std::strtod(text.c_str(), nullptr))
                                   : Expr(parse_integer(text).value_or(0));
}

std::string too_deep() { return fmt::format("nested more than {} deep", kMaxNesting); }

}  // namespace

// Counts a level of recursion while it lives.
class Parser::Descent {
 public:
  explicit Descent(Parser& parser) : parser_(parser) {
    // A literal at the bottom is no part of a tree's height.
    if (++parser_.depth_ > kMaxNesting + 1) parser_.report(too_deep());
  }
  ~Descent() { --parser_.depth_; }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;

 private:
  Parser& parser_;
};

TextPosition::TextPosition(std::string_view text, std::size_t offset)
    : line(1 + std::count(text.begin(), text.begin() + offset, '\n')),
      column(1 + offset - (text.substr(0, offset).rfind('\n') + 1)) {}

Parser::Parser(std::string_view text, Syntax syntax, std::size_t from)
    : text_(text), lexer_(text.substr(from), syntax) {
  advance();
}

Result<Expr> Parser::whole_expression() {
  Expr expr = expression();
  if (token_.kind != Token::Kind::end) report_expected("an operator or the end");
  if (!problem_) return expr;
  const TextPosition position(text_, problem_->offset);
  if (position.line == 1) return fail("{} (column {})", problem_->message, position.column);
  return fail("{} (line {}, column {})", problem_->message, position.line, position.column);
}

Result<std::vector<Ad>> Parser::whole_ads() {
  std::vector<Ad> ads;
  const bool in_list = accept('{');
  while (accept('[')) {
    terms_ = 0;
    ads.push_back(attributes());
    accept(',');
  }
  if (in_list) expect('}');
  if (token_.kind != Token::Kind::end) report_expected("'[' or the end");
  if (!problem_) return ads;
  const TextPosition position(text_, problem_->offset);
  return fail("line {}: {} (column {})", position.line, problem_->message, position.column);
}

void Parser::report(std::string message, const char* where) {
  if (problem_) return;
  problem_ = {std::move(message),
              static_cast<std::size_t>((where ? where : token_.source.data()) - text_.data())};
  token_ = {};
}

void Parser::report_expected(std::string_view wanted) {
  constexpr std::size_t kShownBytes = 30;
  if (token_.kind == Token::Kind::end) return report(fmt::format("expected {}, found the end", wanted));
  report(fmt::format("expected {}, found '{}'", wanted, printable(token_.source.substr(0, kShownBytes))));
}

void Parser::advance() {
  if (problem_) return;
  token_ = lexer_.next();
  if (token_.kind == Token::Kind::invalid) report(token_.text);
}

bool Parser::accept(char punctuation) {
  if (!token_.is(punctuation)) return false;
  advance();
  return true;
}

void Parser::expect(char punctuation) {
  if (!accept(punctuation)) report_expected(fmt::format("'{}'", punctuation));
}

std::string Parser::name() {
  if (token_.kind != Token::Kind::name) report_expected("an attribute name");
  std::string text = std::move(token_.text);
  advance();
  return text;
}

void Parser::count_term() {
  if (++terms_ > kMaxTerms) report(fmt::format("more than {} terms", kMaxTerms));
}

Expr Parser::build(Node node) {
  Expr expr = Node::make(std::move(node));
  if (Node::of(expr)->height > kMaxNesting) report(too_deep());
  count_term();
  return expr;
}

Expr Parser::expression() {
  const Descent descent(*this);
  Expr expr = binary(kConditionalPrecedence + 1);
  if (accept('?')) return conditional(std::move(expr));
  return expr;
}

Expr Parser::conditional(Expr condition) {
  // With a space in it, `? :` has the precedence of a conditional.
  if (accept(':'))
    return or_else(as_operand(condition, kPostfixPrecedence), as_operand(expression(), kPostfixPrecedence));
  Node node{.kind = Node::Kind::conditional};
  node.children.push_back(std::move(condition));
  node.children.push_back(expression());
  expect(':');
  node.children.push_back(expression());
  return build(std::move(node));
}

Expr Parser::binary(int lowest_precedence) {
  Expr left = unary();
  while (binary_precedence(token_) >= lowest_precedence) left = chain(std::move(left));
  return left;
}

Expr Parser::chain(Expr first) {
  const Descent descent(*this);
  const int level = binary_precedence(token_);
  std::vector<Expr> operands;
  std::vector<Operator> operators;
  operands.push_back(std::move(first));
  while (token_.kind == Token::Kind::op && binary_precedence(token_) == level) {
    operators.push_back(token_.op);
    advance();
    operands.push_back(binary(level + 1));
  }
  if (problem_) return {};
  return build({.kind = Node::Kind::chain, .children = std::move(operands), .detail = std::move(operators)});
}

Expr Parser::unary() { return is_prefix_operator(token_) ? prefixed() : with_postfixes(primary()); }

Expr Parser::prefixed() {
  const Operator op = token_.op;
  advance();
  // The sign belongs to the number, or the lowest integer could not be written.
  const bool is_number =
      token_.kind == Token::Kind::real || (token_.kind == Token::Kind::integer && token_.source != "0");
  if (op == Operator::minus && is_number) return with_postfixes(literal("-"));
  const Descent descent(*this);
  return build({.kind = Node::Kind::unary, .children = {unary()}, .detail = std::vector{op}});
}

Expr Parser::with_postfixes(Expr base) {
  while (token_.is('.') || token_.is('[') || token_.is(Operator::or_else)) base = postfix(std::move(base));
  return base;
}

Expr Parser::postfix(Expr base) {
  if (accept('.')) return build({.kind = Node::Kind::select, .name = name(), .children = {std::move(base)}});
  if (accept('[')) {
    Expr index = expression();
    expect(']');
    return build({.kind = Node::Kind::subscript, .children = {std::move(base), std::move(index)}});
  }
  const Descent descent(*this);
  advance();
  // HTCondor 23 accepts `a ?: !b`, and 25 only with the parentheses that this adds.
  const Expr right = unary();
  const bool has_prefix = Node::of(right) && Node::of(right)->kind == Node::Kind::unary;
  return or_else(std::move(base), has_prefix ? as_operand(right, kPostfixPrecedence) : right);
}

Expr Parser::or_else(Expr left, Expr right) {
  return build({.kind = Node::Kind::chain,
                .children = {std::move(left), std::move(right)},
                .detail = std::vector{Operator::or_else}});
}

Expr Parser::primary() {
  switch (token_.kind) {
    case Token::Kind::name: return name_or_call();
    case Token::Kind::punctuation: return bracketed();
    default: return literal();
  }
}

Expr Parser::literal(std::string_view sign) {
  Expr expr;
  switch (token_.kind) {
    case Token::Kind::keyword: expr = keyword_literal(token_.source); break;
    case Token::Kind::string: expr = Expr(std::move(token_.text)); break;
    case Token::Kind::real:
    case Token::Kind::integer:
      expr = number_literal(token_.kind, std::string(sign).append(token_.source));
      break;
    default: report_expected("a value");
  }
  count_term();
  advance();
  return expr;
}

Expr Parser::bracketed() {
  Node node{.kind = Node::Kind::parentheses};
  if (accept('(')) {
    node.children.push_back(expression());
    expect(')');
  } else if (accept('{')) {
    node.kind = Node::Kind::list;
    node.children = items('}');
  } else if (accept('[')) {
    node.kind = Node::Kind::ad;
    node.detail = std::make_shared<const Ad>(attributes());
  } else if (accept('.')) {
    node.kind = Node::Kind::root_name;
    node.name = name();
  } else {
    report_expected("a value");
  }
  return build(std::move(node));
}

Expr Parser::name_or_call() {
  const char* start = token_.source.data();
  Node node{.kind = Node::Kind::name, .name = name()};
  if (accept('(')) {
    node.kind = Node::Kind::call;
    node.detail = find_function(node.name);
    node.children = items(')');
    if (Expr time = time_literal(node, start); Node::of(time)) return time;
  }
  return build(std::move(node));
}

// `absTime("...")` and `relTime("...")` are how times are written. Undefined for any other call.
Expr Parser::time_literal(const Node& call, const char* where) {
  const bool absolute = equals_nocase(call.name, "absTime");
  if ((!absolute && !equals_nocase(call.name, "relTime")) || call.children.size() != 1) return {};
  const Value argument = call.children[0].literal().value_or(Value());
  if (!argument.text()) return {};
  if (absolute) {
    if (const auto time = parse_absolute_time(*argument.text())) return Expr(Value(*time));
  } else if (const auto time = parse_relative_time(*argument.text())) {
    return Expr(Value(*time));
  }
  report(fmt::format("{} cannot read \"{}\" as a time", call.name, printable(argument.text()->substr(0, 40))),
         where);
  return {};
}

std::vector<Expr> Parser::items(char close) {
  std::vector<Expr> items;
  if (accept(close)) return items;
  do {
    items.push_back(expression());
    // Old ClassAds parted arguments with semicolons.
  } while (accept(',') || (close == ')' && accept(';')));
  expect(close);
  return items;
}

Ad Parser::attributes() {
  std::vector<Attribute> attributes;
  while (!problem_ && !accept(']')) {
    if (accept(';')) continue;
    if (token_.kind == Token::Kind::name && token_.text.empty()) report("an attribute name cannot be empty");
    std::string attribute = name();
    expect('=');
    attributes.push_back({std::move(attribute), expression()});
    if (!token_.is(';') && !token_.is(']')) report_expected("';' or ']'");
  }
  return Ad(std::move(attributes));
}

}  // namespace startd::classad
