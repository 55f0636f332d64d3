// A ClassAd expression: immutable, and cheap to copy because copies share one tree.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "probes/base/result.h"
#include "slots/classad/value.h"

namespace startd::classad {

struct Node;

// A use of an attribute: `Memory`, `MY.Memory` or `TARGET.Memory`.
struct Reference {
  enum class Prefix : std::uint8_t { none, my, target };
  Prefix prefix = Prefix::none;
  std::string name;
  bool operator==(const Reference&) const = default;
};

class Expr {
 public:
  Expr() = default;  // undefined
  // Literals. A string is taken as it is, never parsed.
  explicit Expr(bool value) : state_(value) {}
  explicit Expr(int value) : state_(std::int64_t{value}) {}
  explicit Expr(std::int64_t value) : state_(value) {}
  explicit Expr(double value) : state_(value) {}
  explicit Expr(std::string value);
  explicit Expr(std::string_view value) : Expr(std::string(value)) {}
  explicit Expr(const char* value) : Expr(std::string(value)) {}
  explicit Expr(std::vector<Expr> items);
  explicit Expr(Ad ad);
  explicit Expr(const Value& value);

  static Expr attribute(const Reference& reference);
  // `a && b && ...` and `a || b || ...`, with parentheses where they are needed.
  static Expr all_of(const std::vector<Expr>& clauses);
  static Expr any_of(const std::vector<Expr>& clauses);

  // True for a constant such as `-3`, `"x"` or `undefined`; false for a list or an ad.
  bool is_literal() const;
  std::optional<Value> literal() const;
  // Null unless the expression is written as `{...}` or `[...]`.
  const std::vector<Expr>* list() const;
  const Ad* ad() const;

  // What it names, if it is nothing but one attribute, perhaps in parentheses.
  std::optional<Reference> reference() const;
  // The attributes it names, each once, in order of appearance. Does not follow them.
  std::vector<Reference> references() const;
  // The operands of its outermost `&&`s, through parentheses; otherwise the expression alone.
  std::vector<Expr> clauses() const;

  std::string to_string(Syntax syntax = Syntax::old_style) const;

  // The same tree. Letter case counts in strings but not in names.
  bool operator==(const Expr& other) const;

 private:
  friend struct Node;

  struct ErrorTag {};
  // The commonest literals need no tree.
  std::variant<std::monostate, ErrorTag, bool, std::int64_t, double, std::shared_ptr<const std::string>,
               std::shared_ptr<const Node>>
      state_;
};

// The whole text as one expression. A failure says what was expected, and where.
Result<Expr> parse_expr(std::string_view text, Syntax syntax = Syntax::old_style);

// Whether old syntax can spell this name: letters, digits and underscores, no digit first, no keyword.
bool is_plain_name(std::string_view name);

}  // namespace startd::classad
