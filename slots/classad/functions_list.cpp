// Searching and summing lists.
#include <algorithm>

#include "slots/classad/functions.h"

namespace startd::classad {
namespace {

Value has_item(const Call& call, Operator op) {
  if (call[1].is_undefined()) return {};
  if (!call[1].list() || call[0].list() || call[0].ad()) return Value::error();
  const std::vector<Value> items = call.items(call[1]);
  return std::any_of(items.begin(), items.end(),
                     [&](const Value& item) { return apply(op, item, call[0]).is_true(); });
}

Value has_equal_item(const Call& call) {
  return call[0].is_error() ? call[0] : has_item(call, Operator::equal);
}

// The defined items. Nothing unless the argument is a list and they are all numbers or booleans.
std::optional<std::vector<Value>> numbers_in(const Call& call) {
  if (!call[0].list()) return std::nullopt;
  std::vector<Value> items = call.items(call[0]);
  std::erase_if(items, [](const Value& item) { return item.is_undefined(); });
  if (!std::all_of(items.begin(), items.end(), [](const Value& item) { return item.real(); }))
    return std::nullopt;
  return items;
}

template <bool average>
Value add_items(const Call& call) {
  const auto numbers = numbers_in(call);
  if (!numbers) return Value::error();
  if (numbers->empty()) return 0;
  Value sum = numbers->front();
  for (const Value& number : std::span(*numbers).subspan(1)) sum = apply(Operator::plus, sum, number);
  return average ? apply(Operator::divide, sum, static_cast<double>(numbers->size())) : sum;
}

template <Operator beats>
Value extreme_item(const Call& call) {
  const auto numbers = numbers_in(call);
  if (!numbers) return Value::error();
  Value best;
  for (const Value& number : *numbers) {
    if (best.is_undefined()) {
      best = number;
      continue;
    }
    const bool any_real = best.type() == Value::Type::real || number.type() == Value::Type::real;
    const Value& winner = apply(beats, number, best).is_true() ? number : best;
    best = any_real ? Value(*winner.real()) : Value(*winner.integer());
  }
  return best;
}

std::optional<Operator> comparison_named(const Value& name) {
  for (const Operator op :
       {Operator::less, Operator::less_equal, Operator::equal, Operator::not_equal, Operator::greater,
        Operator::greater_equal, Operator::identical, Operator::not_identical}) {
    if (name.text() && *name.text() == spelling(op, Syntax::new_style)) return op;
  }
  return std::nullopt;
}

// `decisive` is true for anyCompare() and false for allCompare().
template <bool decisive>
Value compare_items(const Call& call) {
  if (call[0].is_undefined()) return {};
  const auto op = comparison_named(call[0]);
  if (op && call[1].is_undefined()) return {};
  if (!op || !call[1].list()) return Value::error();
  for (const Value& item : call.items(call[1])) {
    const Value outcome = apply(*op, item, call[2]);
    if (outcome.is_error()) return Value::error();
    // In HTCondor 25 this ends anyCompare() too (fnCall.cpp).
    if (outcome.is_undefined()) return false;
    if (outcome.is_true() == decisive) return decisive;
  }
  return !decisive;
}

constexpr Function kListFunctions[] = {
    {"member", 2, 2, Arguments::defined, has_equal_item},
    {"identicalMember", 2, 2, Arguments::evaluated,
     [](const Call& call) { return has_item(call, Operator::identical); }},
    {"sum", 1, 1, Arguments::defined, add_items<false>},
    {"avg", 1, 1, Arguments::defined, add_items<true>},
    {"min", 1, 1, Arguments::defined, extreme_item<Operator::less>},
    {"max", 1, 1, Arguments::defined, extreme_item<Operator::greater>},
    {"anyCompare", 3, 3, Arguments::evaluated, compare_items<true>},
    {"allCompare", 3, 3, Arguments::evaluated, compare_items<false>},
};

}  // namespace

std::span<const Function> list_functions() { return kListFunctions; }

}  // namespace startd::classad
