// Type tests, conversions and arithmetic.
#include <cmath>

#include "probes/base/text.h"
#include "slots/classad/convert.h"
#include "slots/classad/functions.h"

namespace startd::classad {
namespace {

template <Value::Type type>
Value has_type(const Call& call) {
  return call[0].type() == type;
}

Value to_boolean(const Call& call) {
  if (const std::string* text = call[0].text()) {
    if (equals_nocase(*text, "true")) return true;
    return equals_nocase(*text, "false") ? Value(false) : Value();
  }
  if (const auto time = call[0].relative_time()) return truncated(time->seconds) != 0;
  return or_error(call[0].boolean());
}

Value rounded(const Value& value, double (*to_whole)(double)) {
  if (value.type() == Value::Type::integer) return value;
  const auto real = to_real(value);
  return real ? Value(truncated(to_whole(*real))) : Value::error();
}

Value round_down(const Call& call) {
  return rounded(call[0], [](double x) { return std::floor(x); });
}
Value round_up(const Call& call) {
  return rounded(call[0], [](double x) { return std::ceil(x); });
}
Value round_to_even(const Call& call) {
  return rounded(call[0], [](double x) { return std::rint(x); });
}

Value power(const Call& call) {
  const auto base = to_real(call[0]);
  const auto exponent = to_real(call[1]);
  if (!base || !exponent) return Value::error();
  const double result = std::pow(*base, *exponent);
  // HTCondor 25 rounds this way, which makes pow(-2, 3) -7 (fnCall.cpp).
  return call.all_are(Value::Type::integer) && *exponent >= 0 ? Value(truncated(result + 0.5))
                                                              : Value(result);
}

Value next_multiple(const Value& amount, const Value& unit) {
  constexpr double kSmallestUnit = 1e-8;
  const auto step = to_real(unit);
  if (!step) return Value::error();
  if (std::fabs(*step) <= kSmallestUnit) return amount;
  if (amount.type() != Value::Type::integer || unit.type() != Value::Type::integer) {
    return std::ceil(*to_real(amount) / *step) * *step;
  }
  const Value padded = apply(Operator::minus, apply(Operator::plus, amount, unit), 1);
  return apply(Operator::times, apply(Operator::divide, padded, unit), unit);
}

Value quantize(const Call& call) {
  const auto amount = to_real(call[0]);
  if (!amount) return Value::error();
  if (!call[1].list()) return next_multiple(call[0], call[1]);
  const std::vector<Value> steps = call.items(call[1]);
  for (const Value& step : steps) {
    const auto size = to_real(step);
    if (!size) return Value::error();
    if (*size >= *amount) return step;
  }
  return steps.empty() ? call[0] : next_multiple(call[0], steps.back());
}

Value random_below(const Call& call) {
  const Value bound = call.size() == 0 ? Value(1.0) : call[0];
  if (!bound.is_number() || !(*bound.real() > 0)) return Value::error();
  const std::uint64_t noise = call.evaluator.draw_random();
  if (bound.type() == Value::Type::integer) return static_cast<std::int64_t>(noise >> 1) % *bound.integer();
  return static_cast<double>(noise >> 11) * 0x1p-53 * *bound.real();
}

constexpr Function kNumberFunctions[] = {
    {"isUndefined", 1, 1, Arguments::evaluated, has_type<Value::Type::undefined>},
    {"isError", 1, 1, Arguments::evaluated, has_type<Value::Type::error>},
    {"isBoolean", 1, 1, Arguments::evaluated, has_type<Value::Type::boolean>},
    {"isInteger", 1, 1, Arguments::evaluated, has_type<Value::Type::integer>},
    {"isReal", 1, 1, Arguments::evaluated, has_type<Value::Type::real>},
    {"isAbsTime", 1, 1, Arguments::evaluated, has_type<Value::Type::absolute_time>},
    {"isRelTime", 1, 1, Arguments::evaluated, has_type<Value::Type::relative_time>},
    {"isString", 1, 1, Arguments::evaluated, has_type<Value::Type::string>},
    {"isList", 1, 1, Arguments::evaluated, has_type<Value::Type::list>},
    {"isClassAd", 1, 1, Arguments::evaluated, has_type<Value::Type::ad>},
    {"int", 1, 1, Arguments::defined, [](const Call& call) { return or_error(to_integer(call[0])); }},
    {"real", 1, 1, Arguments::defined, [](const Call& call) { return or_error(to_real(call[0])); }},
    {"bool", 1, 1, Arguments::defined, to_boolean},
    {"floor", 1, 1, Arguments::evaluated, round_down},
    {"ceiling", 1, 1, Arguments::evaluated, round_up},
    {"ceil", 1, 1, Arguments::evaluated, round_up},
    {"round", 1, 1, Arguments::evaluated, round_to_even},
    {"pow", 2, 2, Arguments::evaluated, power},
    {"quantize", 2, 2, Arguments::evaluated, quantize},
    {"random", 0, 1, Arguments::evaluated, random_below},
};

}  // namespace

std::span<const Function> number_functions() { return kNumberFunctions; }

}  // namespace startd::classad
