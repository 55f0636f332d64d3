#include "slots/classad/evaluate.h"

#include "slots/classad/evaluator.h"

namespace startd::classad {

Value evaluate(const Expr& expr, const Ad* my, const Ad* target, const EvalOptions& options) {
  Evaluator evaluator(my, target, options);
  return evaluator.released(evaluator.evaluate(expr, evaluator.top()));
}

std::optional<std::vector<Value>> evaluate_items(const Expr& expr, const Ad* my, const Ad* target,
                                                 const EvalOptions& options) {
  Evaluator evaluator(my, target, options);
  const Value list = evaluator.evaluate(expr, evaluator.top());
  if (!list.list()) return std::nullopt;
  std::vector<Value> values = evaluator.items(list);
  for (Value& value : values) {
    value = evaluator.released(value);
    // MY and TARGET have just been copied.
    if (value.ad()) evaluator.spend_bytes(weight_of(Expr(value)));
  }
  if (!evaluator.spend(0)) return std::nullopt;
  return values;
}

bool accepts(const Ad& my, const Ad& target, const EvalOptions& options) {
  return my.evaluate("Requirements", &target, options).is_true();
}

bool matches(const Ad& a, const Ad& b, const EvalOptions& options) {
  return accepts(a, b, options) && accepts(b, a, options);
}

}  // namespace startd::classad
