#include "slots/classad/expr.h"

#include <cmath>
#include <set>

#include "probes/base/text.h"
#include "slots/classad/node.h"
#include "slots/classad/parser.h"
#include "slots/classad/printer.h"

namespace startd::classad {
namespace {

const Expr& without_parentheses(const Expr& expr) {
  const Node* node = Node::of(expr);
  return node && node->kind == Node::Kind::parentheses ? without_parentheses(node->children[0]) : expr;
}

Expr chain_of(Operator op, const std::vector<Expr>& clauses) {
  if (clauses.empty()) return Expr(op == Operator::logical_and);
  if (clauses.size() == 1) return clauses[0];
  Node node{.kind = Node::Kind::chain, .detail = std::vector<Operator>(clauses.size() - 1, op)};
  for (const Expr& clause : clauses) node.children.push_back(as_operand(clause, precedence(op) + 1));
  return Node::make(std::move(node));
}

void collect_clauses(const Expr& expr, std::vector<Expr>& clauses) {
  const Expr& bare = without_parentheses(expr);
  const Node* node = Node::of(bare);
  if (node && node->kind == Node::Kind::chain && node->operators()[0] == Operator::logical_and) {
    for (const Expr& child : node->children) collect_clauses(child, clauses);
  } else {
    clauses.push_back(bare);
  }
}

struct ReferenceCollector {
  void visit(const Expr& expr) {
    const Node* node = Node::of(expr);
    if (!node) return;
    if (const auto reference = node->kind == Node::Kind::parentheses ? std::nullopt : expr.reference()) {
      if (seen.emplace(reference->prefix, to_lower(reference->name)).second) found.push_back(*reference);
      return;
    }
    for (const Expr& child : node->children) visit(child);
    if (node->kind != Node::Kind::ad) return;
    for (const Attribute& attribute : node->ad()) visit(attribute.expr);
  }

  std::set<std::pair<Reference::Prefix, std::string>> seen;
  std::vector<Reference> found;
};

bool same_literal(const Value& a, const Value& b) {
  return a == b || (a.real() && b.real() && std::isnan(*a.real()) && std::isnan(*b.real()));
}

bool same_node(const Node& a, const Node& b) {
  if (a.kind != b.kind || !equals_nocase(a.name, b.name)) return false;
  return a.kind == Node::Kind::ad ? a.ad() == b.ad() : a.detail == b.detail && a.children == b.children;
}

}  // namespace

Expr::Expr(std::string value) : state_(std::make_shared<const std::string>(std::move(value))) {}

Expr::Expr(std::vector<Expr> items)
    : Expr(Node::make({.kind = Node::Kind::list, .children = std::move(items)})) {}

Expr::Expr(Ad ad)
    : Expr(Node::make({.kind = Node::Kind::ad, .detail = std::make_shared<const Ad>(std::move(ad))})) {}

Expr::Expr(const Value& value) {
  using Type = Value::Type;
  switch (value.type()) {
    case Type::undefined: break;
    case Type::error: state_ = ErrorTag{}; break;
    case Type::boolean: state_ = *value.boolean(); break;
    case Type::integer: state_ = *value.integer(); break;
    case Type::real: state_ = *value.real(); break;
    case Type::absolute_time:
      *this = Node::make({.kind = Node::Kind::time, .detail = *value.absolute_time()});
      break;
    case Type::relative_time:
      *this = Node::make({.kind = Node::Kind::time, .detail = *value.relative_time()});
      break;
    case Type::string: state_ = std::get<std::shared_ptr<const std::string>>(value.state_); break;
    case Type::list: state_ = std::get<Value::ListState>(value.state_).node; break;
    case Type::ad: {
      const auto& node = std::get<Value::AdState>(value.state_).node;
      state_ = node ? node : Node::shared(Expr(*value.ad()));
    }
  }
}

Expr Expr::attribute(const Reference& reference) {
  if (reference.prefix == Reference::Prefix::none)
    return Node::make({.kind = Node::Kind::name, .name = reference.name});
  const Expr prefix = attribute({.name = reference.prefix == Reference::Prefix::my ? "MY" : "TARGET"});
  return Node::make({.kind = Node::Kind::select, .name = reference.name, .children = {prefix}});
}

Expr Expr::all_of(const std::vector<Expr>& clauses) { return chain_of(Operator::logical_and, clauses); }
Expr Expr::any_of(const std::vector<Expr>& clauses) { return chain_of(Operator::logical_or, clauses); }

bool Expr::is_literal() const {
  const Node* node = Node::of(*this);
  return !node || node->kind == Node::Kind::time;
}

std::optional<Value> Expr::literal() const {
  if (const Node* node = Node::of(*this)) {
    if (const auto* time = std::get_if<AbsoluteTime>(&node->detail)) return Value(*time);
    if (const auto* time = std::get_if<RelativeTime>(&node->detail)) return Value(*time);
    return std::nullopt;
  }
  if (const auto* text = std::get_if<std::shared_ptr<const std::string>>(&state_)) {
    Value value;
    value.state_ = *text;
    return value;
  }
  if (const auto* integer = std::get_if<std::int64_t>(&state_)) return Value(*integer);
  if (const auto* boolean = std::get_if<bool>(&state_)) return Value(*boolean);
  if (const auto* real = std::get_if<double>(&state_)) return Value(*real);
  return std::holds_alternative<ErrorTag>(state_) ? Value::error() : Value();
}

const std::vector<Expr>* Expr::list() const {
  const Node* node = Node::of(*this);
  return node && node->kind == Node::Kind::list ? &node->children : nullptr;
}

const Ad* Expr::ad() const {
  const Node* node = Node::of(*this);
  return node && node->kind == Node::Kind::ad ? &node->ad() : nullptr;
}

std::optional<Reference> Expr::reference() const {
  const Node* node = Node::of(without_parentheses(*this));
  if (!node) return std::nullopt;
  if (node->kind == Node::Kind::name) return Reference{.name = node->name};
  const Node* prefix = node->kind == Node::Kind::select ? Node::of(node->children[0]) : nullptr;
  if (!prefix || prefix->kind != Node::Kind::name) return std::nullopt;
  if (equals_nocase(prefix->name, "my")) return Reference{Reference::Prefix::my, node->name};
  if (equals_nocase(prefix->name, "target") || equals_nocase(prefix->name, "other")) {
    return Reference{Reference::Prefix::target, node->name};
  }
  return std::nullopt;
}

std::vector<Reference> Expr::references() const {
  ReferenceCollector collector;
  collector.visit(*this);
  return std::move(collector.found);
}

std::vector<Expr> Expr::clauses() const {
  std::vector<Expr> clauses;
  collect_clauses(*this, clauses);
  return clauses;
}

std::string Expr::to_string(Syntax syntax) const {
  std::string text;
  print(text, *this, {.syntax = syntax});
  return text;
}

bool Expr::operator==(const Expr& other) const {
  const Node* mine = Node::of(*this);
  const Node* theirs = Node::of(other);
  if (mine && theirs) return mine == theirs || same_node(*mine, *theirs);
  return !mine && !theirs && same_literal(*literal(), *other.literal());
}

Result<Expr> parse_expr(std::string_view text, Syntax syntax) {
  return Parser(text, syntax).whole_expression();
}

}  // namespace startd::classad
