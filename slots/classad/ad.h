// A ClassAd: expressions by name. Names keep their first spelling and are compared without letter case.
//
// An ad may lie on a shared base, and that on another. Look-up, iteration, comparison and printing see all,
// and upper attributes hide lower ones. Any change invalidates pointers and iterators into the ad.
#pragma once

#include <array>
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

  // A base that would make more than three layers is copied flat.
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
  // Makes room for this many attributes of its own.
  void reserve(std::size_t count);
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
  static constexpr std::size_t kMostLayers = 3;

  // How a name starts, and where its attribute is. Searching and sorting these touches far less memory.
  struct Key {
    std::uint64_t head = 0;
    std::uint32_t more = 0;
    std::uint32_t position = 0;
  };
  struct Place {
    std::size_t index = 0;  // among the keys
    bool is_taken = false;
  };

  static Key key_of(std::string_view name, std::size_t position = 0);
  static int compare(Key key, const std::string& name, Key other_key, std::string_view other);
  int compare(Key a, Key b) const;
  Place place_of(Key key, std::string_view name) const;

  std::vector<Attribute> own_;  // in any order
  std::vector<Key> keys_;       // in the order of the names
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
  pointer operator->() const { return current_; }
  Iterator& operator++();
  Iterator operator++(int);
  bool operator==(const Iterator& other) const { return current_ == other.current_; }

 private:
  friend class Ad;

  struct Cursor {
    const Ad* layer = nullptr;
    std::size_t next = 0;
    bool is_current = false;  // its next attribute has the current name
  };

  void settle();

  std::array<Cursor, kMostLayers> cursors_;  // from the top down
  const Attribute* current_ = nullptr;
};

}  // namespace startd::classad
