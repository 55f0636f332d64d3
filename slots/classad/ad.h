// A ClassAd: expressions by name. Names keep their first spelling and are compared without letter case.
//
// An ad may lie on a shared base. Look-up, iteration, comparison and printing see both, and the ad's own
// attributes hide those of the base. Any change invalidates pointers and iterators into the ad.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "slots/classad/evaluate.h"
#include "slots/classad/expr.h"

namespace startd::classad {

struct Attribute {
  std::string name;
  Expr expr;
};

class Ad {
 public:
  class Iterator;

  Ad() = default;
  explicit Ad(std::shared_ptr<const Ad> base) { set_base(std::move(base)); }
  // In any order; of equal names the last one wins. Faster than many calls of set().
  explicit Ad(std::vector<Attribute> attributes);

  // A base that has a base itself is copied flat.
  void set_base(std::shared_ptr<const Ad> base);
  const std::shared_ptr<const Ad>& base() const { return base_; }

  void set(std::string_view name, Expr expr);
  void set(std::string_view name, const Value& value) { set(name, Expr(value)); }
  void set(std::string_view name, bool value) { set(name, Expr(value)); }
  template <std::integral Integer>
  void set(std::string_view name, Integer value) {
    set(name, Expr(static_cast<std::int64_t>(value)));
  }
  void set(std::string_view name, double value) { set(name, Expr(value)); }
  // These three set a string. The text is not parsed.
  void set(std::string_view name, std::string value) { set(name, Expr(std::move(value))); }
  void set(std::string_view name, std::string_view value) { set(name, Expr(value)); }
  void set(std::string_view name, const char* value) { set(name, Expr(value)); }
  // Parses old syntax. On failure the ad is unchanged.
  Result<> set_parsed(std::string_view name, std::string_view expression);

  // Sets every attribute of `other`.
  void update(const Ad& other);
  // False if there was none. Erasing an attribute of the base makes this ad a flat copy without it.
  bool erase(std::string_view name);

  // Null if there is none.
  const Expr* find(std::string_view name) const;
  bool contains(std::string_view name) const { return find(name) != nullptr; }
  std::size_t size() const;
  bool empty() const { return own_.empty() && (!base_ || base_->empty()); }

  // In name order: `for (const auto& [name, expr] : ad)`.
  Iterator begin() const;
  Iterator end() const;

  // Undefined if this ad has no such attribute.
  Value evaluate(std::string_view name, const Ad* target = nullptr, const EvalOptions& options = {}) const;
  // These evaluate too, and convert as Value does.
  std::optional<bool> boolean(std::string_view name, const Ad* target = nullptr) const;
  std::optional<std::int64_t> integer(std::string_view name, const Ad* target = nullptr) const;
  std::optional<double> real(std::string_view name, const Ad* target = nullptr) const;
  std::optional<std::string> string(std::string_view name, const Ad* target = nullptr) const;
  std::optional<std::vector<Value>> items(std::string_view name, const Ad* target = nullptr) const;

  bool operator==(const Ad& other) const;

 private:
  std::vector<Attribute> own_;  // sorted by name
  std::shared_ptr<const Ad> base_;
};

class Ad::Iterator {
 public:
  using iterator_category = std::forward_iterator_tag;
  using value_type = Attribute;
  using difference_type = std::ptrdiff_t;
  using pointer = const Attribute*;
  using reference = const Attribute&;

  Iterator() = default;
  reference operator*() const { return *operator->(); }
  pointer operator->() const { return order() <= 0 ? own_.next : base_.next; }
  Iterator& operator++();
  Iterator operator++(int);
  bool operator==(const Iterator&) const = default;

 private:
  friend class Ad;

  struct Cursor {
    const Attribute* next = nullptr;
    const Attribute* end = nullptr;
    bool operator==(const Cursor&) const = default;
  };

  Iterator(Cursor own, Cursor base) : own_(own), base_(base) {}
  // Negative if the ad's own attribute comes next, positive if that of the base does, zero if it is hidden.
  int order() const;

  Cursor own_;
  Cursor base_;
};

}  // namespace startd::classad
