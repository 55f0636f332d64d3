#include "slots/classad/evaluator.h"

#include <chrono>
#include <ctime>

#include "probes/base/text.h"
#include "slots/classad/convert.h"
#include "slots/classad/functions.h"

namespace startd::classad {
namespace {

// A scope is kept to the end of the evaluation, so it is paid for by its size.
constexpr std::size_t kStepsPerScope = 64 / kBytesPerStep;

// HTCondor 25 evaluates `relTime("1:30")` to the real 90, though `relTime(90)` is a time (literals.h).
Value value_of_time(const Value& literal) {
  return literal.relative_time() ? Value(literal.relative_time()->seconds) : literal;
}

const Scope* outermost(const Scope* scope) {
  while (scope->parent) scope = scope->parent;
  return scope;
}

}  // namespace

Evaluator::Evaluator(const Ad* my, const Ad* target, const EvalOptions& options)
    : my_{.ad = my ? my : &empty_, .other_side = target ? &target_ : nullptr},
      target_{.ad = target, .other_side = &my_},
      match_{.ad = &empty_},
      options_(options) {}

Value Evaluator::released(const Value& value) const {
  if (gave_up_) return Value::error();
  Value result = value;
  if (value.list()) result.state_ = Value::ListState{Node::shared(Expr(value))};
  if (value.ad()) result.state_ = Value::AdState{Node::shared(Expr(value))};
  return result;
}

bool Evaluator::spend(std::size_t steps) {
  if (steps > steps_left_) gave_up_ = true;
  if (gave_up_) return false;
  steps_left_ -= steps;
  return true;
}

std::int64_t Evaluator::now() {
  if (!options_.now) options_.now = std::time(nullptr);
  return *options_.now;
}

// SplitMix64, from the clock's nanoseconds.
std::uint64_t Evaluator::draw_random() {
  if (!random_state_) random_state_ = std::chrono::system_clock::now().time_since_epoch().count();
  std::uint64_t noise = *random_state_ += 0x9e3779b97f4a7c15;
  noise = (noise ^ (noise >> 30)) * 0xbf58476d1ce4e5b9;
  noise = (noise ^ (noise >> 27)) * 0x94d049bb133111eb;
  return noise ^ (noise >> 31);
}

Value Evaluator::evaluate(const Expr& expr, Context context) {
  if (!Node::of(expr)) return spend(1) ? *expr.literal() : Value();
  return deeper([&] { return evaluate_node(expr, context); });
}

Value Evaluator::evaluate_node(const Expr& expr, Context context) {
  const Node& node = *Node::of(expr);
  switch (node.kind) {
    case Node::Kind::time: return value_of_time(*expr.literal());
    case Node::Kind::parentheses: return evaluate(node.children[0], context);
    case Node::Kind::subscript: return subscript(node, context);
    case Node::Kind::unary: return unary(node, context);
    case Node::Kind::chain: return chain(node, context);
    case Node::Kind::conditional: return conditional(node, context);
    case Node::Kind::call: return call(node, context);
    case Node::Kind::ad: return make_ad(expr, context.written_in);
    case Node::Kind::list: {
      Value list;
      list.state_ = Value::ListState{Node::shared(expr), context.written_in};
      return list;
    }
    default: return value_of(resolve(node, context));
  }
}

Value Evaluator::value_of(const Binding& binding) {
  return binding.expr ? evaluate(*binding.expr, Context::inside(binding.scope)) : binding.value;
}

Binding Evaluator::resolve(const Node& reference, Context context) {
  if (reference.kind == Node::Kind::select)
    return select(evaluate(reference.children[0], context), reference.name, context);
  if (reference.kind == Node::Kind::root_name) return look_up(reference.name, root());
  Binding binding = look_up(reference.name, context.names);
  if (binding.expr || !binding.value.is_undefined() || !context.names) return binding;
  return look_up(reference.name, context.names->other_side);
}

Binding Evaluator::look_up(std::string_view name, const Scope* scope) {
  for (; scope && spend(1 + name.size() / kBytesPerStep); scope = scope->parent) {
    if (const Expr* expr = scope->ad->find(name)) return {expr, scope};
    if (auto value = built_in_name(name, *scope)) return {.value = *std::move(value)};
  }
  return {};
}

std::optional<Value> Evaluator::built_in_name(std::string_view name, const Scope& scope) {
  if (equals_nocase(name, "my") || equals_nocase(name, "self")) return ad_value(&scope);
  if (!scope.parent && (equals_nocase(name, "target") || equals_nocase(name, "other")))
    return ad_value(scope.other_side);
  if (equals_nocase(name, "CurrentTime")) return Value(now());
  if (equals_nocase(name, "parent"))
    return ad_value(scope.other_side && !scope.parent ? &match_ : scope.parent);
  if (equals_nocase(name, "root") || equals_nocase(name, "toplevel")) return ad_value(root());
  return std::nullopt;
}

// In a match, HTCondor's root is neither of the two ads.
const Scope* Evaluator::root() const { return my_.other_side ? &match_ : &my_; }

Binding Evaluator::select(const Value& base, std::string_view name, Context context) {
  if (base.ad()) return look_up(name, scope_of(base));
  if (base.list()) return deeper([&] { return select_from_each(base, name, context); });
  return {.value = base.is_undefined() ? base : Value::error()};
}

Binding Evaluator::select_from_each(const Value& list, std::string_view name, Context context) {
  std::vector<Value> values = items(list, context.names);
  for (Value& value : values) value = value_of(select(value, name, context));
  return {.value = make_list(values)};
}

Value Evaluator::subscript(const Node& node, Context context) {
  const Value base = evaluate(node.children[0], context);
  const Value index = evaluate(node.children[1], context);
  if (base.is_error() || index.is_error()) return Value::error();
  if (base.is_undefined() || index.is_undefined()) return {};
  if (base.ad() && index.text() && spend_on(index))
    return value_of({base.ad()->find(*index.text()), scope_of(base)});
  if (!base.list() || index.type() != Value::Type::integer) return Value::error();
  const int position = narrowed(*index.integer());
  if (position < 0 || position >= std::ssize(*base.list())) return Value::error();
  return value_of({&(*base.list())[position], std::get<Value::ListState>(base.state_).written_in});
}

Value Evaluator::unary(const Node& node, Context context) {
  return apply(node.operators()[0], evaluate(node.children[0], context));
}

Value Evaluator::chain(const Node& node, Context context) {
  const std::vector<Operator>& operators = node.operators();
  Value left = evaluate(node.children[0], context);
  for (std::size_t i = 0; i < operators.size() && !gave_up_; ++i) {
    // The operators that cut short each have a precedence to themselves, so the rest is decided too.
    if (auto decided = short_circuit(operators[i], left)) return *std::move(decided);
    const Value right = evaluate(node.children[i + 1], context);
    if (left.text()) spend_on(right);
    left = apply(operators[i], left, right);
  }
  return left;
}

Value Evaluator::conditional(const Node& node, Context context) {
  const Value condition = evaluate(node.children[0], context);
  if (const auto choice = condition.boolean()) return evaluate(node.children[*choice ? 1 : 2], context);
  return condition.is_undefined() ? Value() : Value::error();
}

Value Evaluator::call(const Node& node, Context context) {
  const Function* function = node.function();
  const std::size_t count = node.children.size();
  if (!function || count < function->fewest || count > function->most || !spend(count)) return Value::error();
  Call call{*this, context, node.children};
  if (function->arguments != Arguments::unevaluated) {
    call.values.reserve(count);
    for (const Expr& argument : node.children)
      spend_on(call.values.emplace_back(evaluate(argument, context)));
  }
  if (gave_up_ || (function->arguments == Arguments::strict && call.any_is(Value::Type::error)))
    return Value::error();
  if (function->arguments >= Arguments::defined && call.any_is(Value::Type::undefined)) return {};
  return function->run(call);
}

std::vector<Value> Evaluator::items(const Value& list, const Scope* names) {
  const Scope* written_in = std::get<Value::ListState>(list.state_).written_in;
  std::vector<Value> values;
  if (!spend(list.list()->size() * (sizeof(Value) / kBytesPerStep))) return values;
  values.reserve(list.list()->size());
  for (const Expr& item : *list.list()) {
    if (!spend_on(values.emplace_back(evaluate(item, {names ? names : written_in, written_in})))) return {};
  }
  return values;
}

Value Evaluator::make_list(const std::vector<Value>& values) {
  std::vector<Expr> items;
  for (const Value& value : values) {
    if (!spend_bytes(weight_of(items.emplace_back(value)))) return Value::error();
  }
  return Value(std::move(items));
}

Value Evaluator::make_ad(const Expr& ad, const Scope* written_in) {
  spend(kStepsPerScope);
  return ad_value(
      &nested_.emplace_front(Scope{.ad = ad.ad(), .parent = written_in, .owner = Node::shared(ad)}));
}

Value Evaluator::ad_value(const Scope* scope) {
  Value value;
  if (scope) value.state_ = Value::AdState{scope->owner, scope};
  return value;
}

const Scope* Evaluator::scope_of(const Value& ad) { return std::get<Value::AdState>(ad.state_).scope; }

const Scope* Evaluator::matching_scope_of(const Value& ad) {
  spend(kStepsPerScope);
  Scope& scope = nested_.emplace_front(*scope_of(ad));
  scope.other_side = outermost(&scope)->other_side;
  return &scope;
}

}  // namespace startd::classad
