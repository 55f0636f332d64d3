// One evaluation: its scopes, its clock, and what is left of its limits. Private to this layer.
//
// Past a limit the evaluator gives up: whatever is still running unwinds, and the result is `error`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <optional>
#include <vector>

#include "slots/classad/evaluate.h"
#include "slots/classad/limits.h"
#include "slots/classad/node.h"

namespace startd::classad {

// The two differ for the items of a list given to a function: HTCondor looks their names up from the call,
// while an ad among them stays inside the ad it was written in.
struct Context {
  static Context inside(const Scope* scope) { return {scope, scope}; }

  const Scope* names = nullptr;
  const Scope* written_in = nullptr;
};

// What a name stands for: an attribute and the ad that holds it, or else a value, which may be undefined.
struct Binding {
  const Expr* expr = nullptr;
  const Scope* scope = nullptr;
  Value value;
};

class Evaluator {
 public:
  Evaluator(const Ad* my, const Ad* target, const EvalOptions& options);
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;

  Context top() const { return Context::inside(&my_); }
  // The value in a form that may outlive this evaluator, or `error` if it gave up.
  Value released(const Value& value) const;

  Value evaluate(const Expr& expr, Context context);
  // `names` is where their names are looked up; by default, where the list was written.
  std::vector<Value> items(const Value& list, const Scope* names = nullptr);
  // Of a name, a root name or a selection.
  Binding resolve(const Node& reference, Context context);
  // Searches the scope and those around it, but not the other side of the match.
  Binding look_up(std::string_view name, const Scope* scope);
  // The scope of an ad value.
  static const Scope* scope_of(const Value& ad);
  // The same, but such that a name it lacks is sought on the other side of the match.
  const Scope* matching_scope_of(const Value& ad);

  // False once the evaluator has given up.
  bool spend(std::size_t steps);
  bool spend_bytes(std::size_t bytes) { return spend(bytes / kBytesPerStep); }
  // Pays for reading a string. Other values are free.
  bool spend_on(const Value& value) { return spend_bytes(value.text() ? value.text()->size() : 0); }
  // A list of these values, paid for by what it would take to print.
  Value make_list(const std::vector<Value>& values);
  Value make_ad(const Expr& ad, const Scope* written_in);

  // Runs `work` one level deeper, unless that is too deep.
  template <typename Work>
  auto deeper(Work work) -> decltype(work()) {
    if (depth_ >= kMaxEvaluationDepth) gave_up_ = true;
    if (!spend(1)) return {};
    ++depth_;
    auto result = work();
    --depth_;
    return result;
  }

  const EvalOptions& options() const { return options_; }
  // The same throughout the evaluation.
  std::int64_t now();
  // Differs between evaluations. Not for secrets.
  std::uint64_t draw_random();

 private:
  Value evaluate_node(const Expr& expr, Context context);
  Value value_of(const Binding& binding);
  Binding select(const Value& base, std::string_view name, Context context);
  Binding select_from_each(const Value& list, std::string_view name, Context context);
  std::optional<Value> built_in_name(std::string_view name, const Scope& scope);
  Value subscript(const Node& node, Context context);
  Value unary(const Node& node, Context context);
  Value chain(const Node& node, Context context);
  Value conditional(const Node& node, Context context);
  Value call(const Node& node, Context context);
  const Scope* root() const;
  static Value ad_value(const Scope* scope);

  Ad empty_;
  Scope my_;
  Scope target_;
  Scope match_;
  std::forward_list<Scope> nested_;
  EvalOptions options_;
  std::size_t steps_left_ = kMaxEvaluationSteps;
  std::optional<std::uint64_t> random_state_;
  int depth_ = 0;
  bool gave_up_ = false;
};

}  // namespace startd::classad
