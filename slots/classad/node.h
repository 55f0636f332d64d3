// The tree behind an Expr. Private to this layer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "slots/classad/ad.h"
#include "slots/classad/operators.h"

namespace startd::classad {

struct Function;

struct Node {
  enum class Kind : std::uint8_t {
    time,         // a literal, in `detail`
    name,         // name
    root_name,    // .name
    select,       // child.name
    subscript,    // child[child]
    parentheses,  // (child)
    unary,        // operator child
    chain,        // child operator child operator ..., of one precedence, from left to right
    conditional,  // child ? child : child
    call,         // name(children)
    list,         // {children}
    ad,           // in `detail`
  };

  // Completes the node and wraps it.
  static Expr make(Node node);
  // Null for the literals that need no tree.
  static const Node* of(const Expr& expr) { return held_by<Node>(expr); }
  // Null unless it is a string literal.
  static const std::string* text_of(const Expr& expr) { return held_by<std::string>(expr); }
  template <typename Content>
  static const Content* held_by(const Expr& expr) {
    const auto* held = std::get_if<std::shared_ptr<const Content>>(&expr.state_);
    return held != nullptr ? held->get() : nullptr;
  }
  static const std::shared_ptr<const Node>& shared(const Expr& expr);

  const std::vector<Operator>& operators() const { return std::get<std::vector<Operator>>(detail); }
  const Ad& ad() const { return *std::get<std::shared_ptr<const Ad>>(detail); }
  // Null if there is no function of this name.
  const Function* function() const { return std::get<const Function*>(detail); }

  Kind kind;
  std::string name;
  std::vector<Expr> children;
  std::variant<std::monostate, std::vector<Operator>, const Function*, std::shared_ptr<const Ad>,
               AbsoluteTime, RelativeTime>
      detail;
  int height = 1;
  std::uint32_t weight = 0;
};

// Roughly the bytes it takes to print, known without printing.
std::size_t weight_of(const Expr& expr);

// The expression, in parentheses if an operator of this precedence would otherwise take only a part of it.
Expr as_operand(const Expr& expr, int precedence);

// Where names are looked up during an evaluation.
struct Scope {
  const Ad* ad = nullptr;
  const Scope* parent = nullptr;      // the ad that this one is written in
  const Scope* other_side = nullptr;  // of the match
  std::shared_ptr<const Node> owner;  // of `ad`, unless that is borrowed
};

}  // namespace startd::classad
