#include "slots/settings/transforms.h"

#include <algorithm>

#include "slots/config/macro_call.h"
#include "slots/config/names.h"
#include "slots/config/values.h"

namespace startd::config {
namespace {

constexpr std::string_view kTransformVerbs =
    "NAME TRANSFORM REQUIREMENTS SET DEFAULT EVALSET EVALMACRO COPY RENAME DELETE if elif else endif";

struct TransformLine {
  std::string verb;  // "=" for the definition of a macro
  std::string rest;
};

// The first word, and what follows it and any `=`.
std::pair<std::string, std::string> split_operand(std::string_view text) {
  const std::size_t end = std::min(text.find_first_of(" \t="), text.size());
  std::string_view rest = trim(text.substr(end));
  if (rest.starts_with('=')) rest = trim(rest.substr(1));
  return {std::string(text.substr(0, end)), std::string(rest)};
}

Result<std::vector<TransformLine>> parse_transform(std::string_view text) {
  std::vector<TransformLine> lines;
  int depth = 0;
  for (const std::string& line : split(text, "\n")) {
    if (line.starts_with('#')) continue;
    auto [verb, rest] = split_operand(line);
    if (!matches_any("REQUIREMENTS", verb) &&
        trim(std::string_view(line).substr(verb.size())).starts_with('=')) {
      lines.push_back({"=", line});
      continue;
    }
    verb = to_lower(verb);
    depth += verb == "if" ? 1 : verb == "endif" ? -1 : 0;
    const bool is_stray = depth < 0 || (depth == 0 && matches_any("elif else", verb));
    if (!matches_any(kTransformVerbs, verb) || rest.starts_with('/') || is_stray ||
        (verb == "transform" && !rest.empty()))
      return fail("the agent cannot follow {}", excerpt(line));
    lines.push_back({std::move(verb), std::move(rest)});
  }
  if (depth != 0) return fail("an 'if' has no 'endif'");
  return lines;
}

// Unexpanded, since it has macros of its own.
std::vector<Macro> transforms_of(const Config& config) {
  std::vector<Macro> transforms;
  for (const std::string& name : split(config.value("JOB_EXECUTION_TRANSFORM_NAMES").value_or(""))) {
    if (const Macro* text = config.find_defined("JOB_EXECUTION_TRANSFORM_" + name))
      transforms.push_back(*text);
  }
  return transforms;
}

class Transformer {
 public:
  Transformer(const Config& config, classad::Ad& job) : expander_(config), job_(job) {}

  Result<> run(const std::vector<TransformLine>& lines) {
    for (const auto& [verb, rest] : lines) {
      if (verb == "requirements" && !TRY(evaluated(TRY(expanded(rest)))).is_true()) return {};
    }
    for (const auto& [verb, rest] : lines) {
      if (matches_any("if elif else endif", verb)) {
        TRY(branch(verb, rest));
      } else if (is_active() && !matches_any("name transform requirements", verb)) {
        TRY(change(verb, TRY(expanded(rest))));
      }
    }
    return {};
  }

 private:
  enum class Branch { taken, waiting, over };

  bool is_active() const { return branches_.empty() || branches_.back() == Branch::taken; }

  // What a job supplied is never read as a macro.
  void bind_text(const std::string& name, std::string_view text) {
    std::string literal;
    for (const char c : text) literal += c == '$' ? "$(DOLLAR)" : std::string(1, c);
    expander_.bind(name, std::move(literal));
  }

  Result<std::string> expanded(const std::string& text) {
    for (const std::string& word : split(text, " \t(),:\"")) {
      const classad::Expr* expr = starts_with_nocase(word, "MY.") ? job_.find(word.substr(3)) : nullptr;
      if (!expr) continue;
      const std::optional<classad::Value> value = expr->literal();
      bind_text(word, value && value->string() ? *value->string() : expr->to_string());
    }
    return expander_.expand(text);
  }

  Result<classad::Value> evaluated(const std::string& text) const {
    return classad::evaluate(TRY(classad::parse_expr(text)), &job_);
  }

  Result<bool> holds(const std::string& condition) {
    if (condition.starts_with('!')) return !TRY(holds(std::string(trim(condition.substr(1)))));
    const std::string text = TRY(expanded(condition));
    const auto [word, name] = split_operand(text);
    if (!equals_nocase(word, "defined")) {
      if (const std::optional<bool> flag = to_boolean(text)) return *flag;
      return fail("{} is neither true nor false", excerpt(text));
    }
    if (starts_with_nocase(name, "MY.")) return job_.contains(name.substr(3));
    return !TRY(expander_.value_of(name)).value_or("").empty();
  }

  Result<> branch(const std::string& verb, const std::string& condition) {
    if (verb == "if") branches_.push_back(is_active() ? Branch::waiting : Branch::over);
    if (verb == "endif") {
      branches_.pop_back();
    } else if (branches_.back() != Branch::waiting) {
      branches_.back() = Branch::over;
    } else if (verb == "else" || TRY(holds(condition))) {
      branches_.back() = Branch::taken;
    }
    return {};
  }

  Result<> change(const std::string& verb, const std::string& operands) {
    const auto [name, text] = split_operand(operands);
    if (verb == "=") bind_text(name, text);
    if (verb == "set" || (verb == "default" && !job_.contains(name))) TRY(job_.set_parsed(name, text));
    if (verb == "evalset") job_.set(name, TRY(evaluated(text)));
    if (verb == "evalmacro") {
      const classad::Value value = TRY(evaluated(text));
      bind_text(name, value.string().value_or(value.to_string()));
    }
    if (const classad::Expr* old = job_.find(name); old && matches_any("copy rename", verb))
      job_.set(text, *old);
    if (matches_any("rename delete", verb)) job_.erase(name);
    return {};
  }

  Expander expander_;
  classad::Ad& job_;
  std::vector<Branch> branches_;
};

}  // namespace

std::vector<UnmetRestriction> find_unmet_transforms(KnobReader& reader) {
  std::vector<UnmetRestriction> unmet;
  for (const Macro& transform : transforms_of(reader.config())) {
    const Result<std::vector<TransformLine>> lines = parse_transform(transform.raw);
    if (lines) continue;
    reader.add_refusal(transform.origin,
                       fmt::format("{} is not honoured: {}", transform.name, lines.error().message), true);
    unmet.push_back({transform.name, classad::Expr(false)});
  }
  return unmet;
}

Result<> apply_transforms(const Config& config, classad::Ad& job) {
  for (const Macro& transform : transforms_of(config)) {
    const std::vector<TransformLine> lines = TRY(in_context(transform.name, parse_transform(transform.raw)));
    TRY(in_context(transform.name, Transformer(config, job).run(lines)));
  }
  return {};
}

}  // namespace startd::config
