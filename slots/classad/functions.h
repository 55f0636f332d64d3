// The built-in functions. Each functions_*.cpp holds one family and its table.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "slots/classad/convert.h"
#include "slots/classad/evaluator.h"

namespace startd::classad {

enum class Padding : std::uint8_t { trimmed, kept };

// What a function gets to work with.
struct Call {
  std::size_t size() const { return expressions.size(); }
  const Value& operator[](std::size_t index) const { return values[index]; }
  bool any_is(Value::Type type) const;
  bool all_are(Value::Type type) const;
  // An argument that is known to be a string, if it was given.
  std::string_view text_or(std::size_t index, std::string_view fallback) const;

  // For a function that takes its arguments unevaluated.
  Value evaluate(std::size_t index) const { return evaluator.evaluate(expressions[index], context); }
  std::vector<Value> items(const Value& list) const { return evaluator.items(list, context.names); }
  // These two pay for their result.
  std::optional<std::string> to_text(const Value& value) const;
  std::vector<std::string> split(std::string_view text, std::string_view separators,
                                 Padding padding = Padding::trimmed) const;

  Evaluator& evaluator;
  Context context;
  const std::vector<Expr>& expressions;
  std::vector<Value> values;
};

enum class Arguments : std::uint8_t {
  unevaluated,
  evaluated,
  defined,  // evaluated, and an undefined one makes the result undefined
  strict,   // the same, but first an error among them makes the result an error
};

inline constexpr std::size_t kAnyNumber = std::numeric_limits<std::size_t>::max();

struct Function {
  std::string_view name;
  std::size_t fewest;  // arguments
  std::size_t most;
  Arguments arguments;
  Value (*run)(const Call&);
};

// Null if there is none. Letter case does not matter.
const Function* find_function(std::string_view name);

std::span<const Function> environment_functions();
std::span<const Function> list_functions();
std::span<const Function> number_functions();
std::span<const Function> regex_functions();
std::span<const Function> scope_functions();
std::span<const Function> string_functions();
std::span<const Function> string_list_functions();
std::span<const Function> time_functions();
std::span<const Function> user_functions();

Value list_of_strings(std::vector<std::string> strings);

// A job chooses its separators, so testing for one must not cost their number.
class CharacterSet {
 public:
  explicit CharacterSet(std::string_view characters) {
    for (const char c : characters) members_.set(static_cast<unsigned char>(c));
  }
  bool operator()(char c) const { return members_[static_cast<unsigned char>(c)]; }

 private:
  std::bitset<256> members_;
};

}  // namespace startd::classad
