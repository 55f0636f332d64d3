#include "slots/classad/node.h"

#include <algorithm>
#include <limits>

namespace startd::classad {
namespace {

int precedence_of(const Expr& expr) {
  const Node* node = Node::of(expr);
  if (!node) return kPostfixPrecedence;
  switch (node->kind) {
    case Node::Kind::conditional: return kConditionalPrecedence;
    case Node::Kind::unary: return kUnaryPrecedence;
    // HTCondor 23 gives ?: the lowest precedence and 25 the highest. In parentheses it suits both.
    case Node::Kind::chain: {
      const Operator op = node->operators().front();
      return op == Operator::or_else ? kConditionalPrecedence : precedence(op);
    }
    default: return kPostfixPrecedence;
  }
}

}  // namespace

Expr Node::make(Node node) {
  std::size_t weight = node.name.size() + 4;
  const auto include = [&](const Expr& child) {
    weight += weight_of(child);
    if (const Node* inner = of(child)) node.height = std::max(node.height, inner->height + 1);
  };
  for (const Expr& child : node.children) include(child);
  if (node.kind == Kind::ad) {
    for (const auto& [name, expr] : node.ad()) {
      weight += name.size();
      include(expr);
    }
  }
  node.weight =
      static_cast<std::uint32_t>(std::min<std::size_t>(weight, std::numeric_limits<std::uint32_t>::max()));
  Expr expr;
  expr.state_ = std::make_shared<const Node>(std::move(node));
  return expr;
}

const std::shared_ptr<const Node>& Node::shared(const Expr& expr) {
  return std::get<std::shared_ptr<const Node>>(expr.state_);
}

std::size_t weight_of(const Expr& expr) {
  constexpr std::size_t kLiteralWeight = 16;
  if (const Node* node = Node::of(expr)) return node->weight;
  const std::string* text = Node::text_of(expr);
  return kLiteralWeight + (text != nullptr ? text->size() : 0);
}

Expr as_operand(const Expr& expr, int precedence) {
  if (precedence_of(expr) >= precedence) return expr;
  return Node::make({.kind = Node::Kind::parentheses, .children = {expr}});
}

}  // namespace startd::classad
