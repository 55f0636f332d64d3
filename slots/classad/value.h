// What a ClassAd expression evaluates to. Immutable and cheap to copy.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace startd::classad {

class Ad;
class Expr;
struct Node;
struct Scope;

// Old style is that of configuration files, `condor_status -long` and the wire. It differs from new style
// in its strings, where a backslash escapes nothing but a quote.
enum class Syntax : std::uint8_t { old_style, new_style };

struct AbsoluteTime {
  std::int64_t seconds = 0;  // since the epoch
  std::int32_t offset = 0;   // of the time zone, in seconds east of Greenwich
  bool operator==(const AbsoluteTime&) const = default;
};

struct RelativeTime {
  double seconds = 0;
  bool operator==(const RelativeTime&) const = default;
};

class Value {
 public:
  enum class Type : std::uint8_t {
    undefined,
    error,
    boolean,
    integer,
    real,
    absolute_time,
    relative_time,
    string,
    list,
    ad
  };

  Value() = default;  // undefined
  static Value error();
  Value(bool value) : state_(value) {}
  Value(int value) : state_(std::int64_t{value}) {}
  Value(std::int64_t value) : state_(value) {}
  Value(double value) : state_(value) {}
  Value(AbsoluteTime value) : state_(value) {}
  Value(RelativeTime value) : state_(value) {}
  Value(std::string value);
  Value(std::string_view value) : Value(std::string(value)) {}
  Value(const char* value) : Value(std::string(value)) {}
  explicit Value(std::vector<Expr> items);
  explicit Value(Ad ad);

  Type type() const { return static_cast<Type>(state_.index()); }
  bool is_undefined() const { return type() == Type::undefined; }
  bool is_error() const { return type() == Type::error; }
  bool is_number() const { return type() == Type::integer || type() == Type::real; }

  // These three convert among booleans, integers and reals, as HTCondor does when it reads an attribute:
  // a real is cut toward zero, and any number but zero is true.
  std::optional<bool> boolean() const;
  std::optional<std::int64_t> integer() const;
  std::optional<double> real() const;
  bool is_true() const { return boolean().value_or(false); }

  std::optional<std::string> string() const;
  std::optional<AbsoluteTime> absolute_time() const;
  std::optional<RelativeTime> relative_time() const;

  // Null for another type; valid as long as this value or a copy of it. The items of a list and the
  // attributes of an ad are not evaluated; see evaluate_items().
  const std::string* text() const;
  const std::vector<Expr>* list() const;
  const Ad* ad() const;

  // As ClassAd text, so a string comes with its quotes.
  std::string to_string(Syntax syntax = Syntax::old_style) const;

  // The same type and the same content, letter case included.
  bool operator==(const Value& other) const;

 private:
  friend class Evaluator;
  friend class Expr;

  struct ErrorTag {};
  // The scopes exist only while an evaluation runs.
  struct ListState {
    std::shared_ptr<const Node> node;
    const Scope* written_in = nullptr;
  };
  struct AdState {
    std::shared_ptr<const Node> node;  // null for MY and TARGET, which are borrowed
    const Scope* scope = nullptr;
  };

  // In the order of Type.
  std::variant<std::monostate, ErrorTag, bool, std::int64_t, double, AbsoluteTime, RelativeTime,
               std::shared_ptr<const std::string>, ListState, AdState>
      state_;
};

}  // namespace startd::classad
