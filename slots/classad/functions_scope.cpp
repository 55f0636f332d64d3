// The functions that choose what to evaluate and where, or that look at an expression itself.
#include <set>

#include "probes/base/log.h"
#include "probes/base/text.h"
#include "slots/classad/functions.h"
#include "slots/classad/printer.h"
#include "slots/classad/regex.h"

namespace startd::classad {
namespace {

// Null unless the expression is `x`, `.x` or `y.x`.
const Node* as_reference(const Expr& expr) {
  const Node* node = Node::of(expr);
  if (!node) return nullptr;
  const bool names_attribute = node->kind == Node::Kind::name || node->kind == Node::Kind::root_name ||
                               node->kind == Node::Kind::select;
  return names_attribute ? node : nullptr;
}

Value if_then_else(const Call& call) {
  const Value condition = call.evaluate(0);
  if (const auto choice = condition.boolean()) return call.evaluate(*choice ? 1 : 2);
  return condition.is_undefined() ? Value() : Value::error();
}

Value evaluate_text(const Call& call) {
  // A byte of text can become far more than a byte of tree.
  constexpr std::size_t kStepsPerParsedByte = 8;
  const auto text = call.to_text(call[0]);
  if (!text || !call.evaluator.spend(text->size() * kStepsPerParsedByte)) return Value::error();
  const Result<Expr> expr = parse_expr(*text, Syntax::new_style);
  return expr ? call.evaluator.evaluate(*expr, Context::inside(call.context.names)) : Value::error();
}

// Finds only a bare name, and only in the innermost ad.
Value unparse_attribute(const Call& call) {
  const Node* reference = as_reference(call.expressions[0]);
  if (!reference || !call.evaluator.spend_bytes(reference->name.size())) return Value::error();
  const bool can_find = reference->kind == Node::Kind::name && call.context.names;
  const Expr* expr = can_find ? call.context.names->ad->find(reference->name) : nullptr;
  std::string text;
  if (expr && call.evaluator.spend_bytes(weight_of(*expr))) print(text, *expr, {.indented = true});
  call.evaluator.spend_bytes(text.size());
  return text;
}

// Gathers the names that an expression needs from outside its ad, following those that it finds inside.
class UnresolvedNames {
 public:
  explicit UnresolvedNames(Evaluator& evaluator) : evaluator_(evaluator) {}

  // False if a selection is made from something that is not an ad.
  bool visit(const Expr& expr, Context context) {
    return evaluator_.deeper([&] {
      const Node* node = Node::of(expr);
      if (!node) return true;
      if (as_reference(expr)) return visit_reference(expr, context);
      for (const Expr& child : node->children) {
        if (!visit(child, context)) return false;
      }
      if (node->kind != Node::Kind::ad) return true;
      for (const Attribute& attribute : node->ad()) {
        if (!visit(attribute.expr, context)) return false;
      }
      return true;
    });
  }

  const std::set<std::string, LessNocase>& names() const { return names_; }

 private:
  bool visit_reference(const Expr& expr, Context context) {
    const Node& node = *Node::of(expr);
    const Scope* scope = context.names;
    if (node.kind == Node::Kind::select) {
      const Value base = evaluator_.evaluate(node.children[0], context);
      if (base.is_undefined())
        return evaluator_.spend_bytes(node.weight) && add(expr.to_string(Syntax::new_style));
      if (!base.ad()) return false;
      scope = Evaluator::scope_of(base);
    }
    const Binding binding = node.kind == Node::Kind::root_name ? evaluator_.resolve(node, context)
                                                               : evaluator_.look_up(node.name, scope);
    if (binding.expr) return visit(*binding.expr, Context::inside(binding.scope));
    return !binding.value.is_undefined() || add(node.name);
  }

  bool add(std::string name) {
    names_.insert(std::move(name));
    return true;
  }

  Evaluator& evaluator_;
  std::set<std::string, LessNocase> names_;
};

Value any_name_matches(const std::vector<std::string>& names, const Value& pattern, Evaluator& evaluator) {
  auto regex = pattern.text() ? Regex::compile(*pattern.text(), "i", evaluator) : std::nullopt;
  if (!regex) return Value::error();
  for (const std::string& name : names) {
    if (regex->search(name) == Regex::Outcome::found && !regex->group(0).empty()) return true;
  }
  return false;
}

Value unresolved_names(const Call& call) {
  constexpr std::string_view kTargetPrefix = "target.";
  const Node* reference = as_reference(call.expressions[0]);
  if (!reference) return Value::error();
  const Binding binding = call.evaluator.resolve(*reference, call.context);
  if (!binding.expr && (binding.value.is_undefined() || binding.value.is_error())) return {};
  std::vector<std::string> names;
  UnresolvedNames search(call.evaluator);
  if (binding.expr && search.visit(*binding.expr, Context::inside(binding.scope))) {
    for (const std::string& name : search.names()) {
      names.push_back(name.substr(starts_with_nocase(name, kTargetPrefix) ? kTargetPrefix.size() : 0));
    }
  }
  return call.size() == 1 ? Value(join(names, ","))
                          : any_name_matches(names, call.evaluate(1), call.evaluator);
}

// The first argument, or the attribute that it names, evaluated inside each ad of the list.
std::vector<Value> values_in_each(const Call& call, const Value& list) {
  const Expr* expr = &call.expressions[0];
  const Scope* written_in = call.context.written_in;
  if (const Node* reference = as_reference(*expr)) {
    if (const Binding binding = call.evaluator.resolve(*reference, call.context); binding.expr) {
      expr = binding.expr;
      written_in = binding.scope;
    }
  }
  std::vector<Value> values = call.items(list);
  for (Value& value : values) {
    if (value.ad()) {
      value = call.evaluator.evaluate(*expr, {call.evaluator.matching_scope_of(value), written_in});
    } else if (!value.is_undefined()) {
      value = Value::error();
    }
  }
  return values;
}

Value evaluate_in_each(const Call& call) {
  const Value list = call.evaluate(1);
  if (!list.list()) return list.is_undefined() ? Value() : Value::error();
  return call.evaluator.make_list(values_in_each(call, list));
}

Value count_matches(const Call& call) {
  const Value list = call.evaluate(1);
  if (!list.list()) return list.is_undefined() ? Value(0) : Value::error();
  std::int64_t count = 0;
  for (const Value& value : values_in_each(call, list)) count += value.is_true();
  return count;
}

Value log_value(const Call& call) {
  // Few and short lines, since a job can call this too.
  constexpr std::size_t kShownBytes = 500;
  constexpr std::size_t kStepsPerLine = kMaxEvaluationSteps / 1000;
  const Expr& expr = call.expressions[0];
  if (!call.evaluator.spend(kStepsPerLine)) return call[0];
  const Expr result(call[0]);
  if (call.evaluator.spend_bytes(weight_of(expr) + weight_of(result))) {
    log::debug("ClassAd debug: {} gives {}", expr.to_string().substr(0, kShownBytes),
               result.to_string().substr(0, kShownBytes));
  }
  return call[0];
}

constexpr Function kScopeFunctions[] = {
    {"ifThenElse", 3, 3, Arguments::unevaluated, if_then_else},
    {"eval", 1, 1, Arguments::evaluated, evaluate_text},
    {"unparse", 1, 1, Arguments::unevaluated, unparse_attribute},
    {"unresolved", 1, 2, Arguments::unevaluated, unresolved_names},
    {"evalInEachContext", 2, 2, Arguments::unevaluated, evaluate_in_each},
    {"countMatches", 2, 2, Arguments::unevaluated, count_matches},
    {"debug", 1, 1, Arguments::evaluated, log_value},
};

}  // namespace

std::span<const Function> scope_functions() { return kScopeFunctions; }

}  // namespace startd::classad
