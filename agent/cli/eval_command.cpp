// `agent eval`: evaluates ClassAd expressions, alone or in a pair of ads.
#include <cstdio>
#include <memory>

#include "agent/cli/ad_file.h"
#include "agent/cli/command.h"
#include "agent/node/node.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"
#include "slots/config/values.h"
#include "slots/settings/site_maps.h"

namespace startd::cli {
namespace {

constexpr std::size_t kMaxExpressionLineBytes = 16 * kMiB;

struct EvalArguments {
  bool json = false;
  std::optional<std::string> my;
  std::optional<std::string> target;
  std::vector<std::string> expressions;
};

Result<std::optional<classad::Ad>> read_optional_ad(const std::optional<std::string>& path) {
  if (!path) return std::optional<classad::Ad>();
  return std::optional(TRY(read_ad_file(*path)));
}

// Nothing at the end of the input. Of a line over the limit, only enough is kept to show that.
std::optional<std::string> read_expression_line() {
  std::string line;
  int c = 0;
  while ((c = getchar_unlocked()) != EOF && c != '\n') {
    if (line.size() <= kMaxExpressionLineBytes) line += static_cast<char>(c);
  }
  return c == EOF && line.empty() ? std::nullopt : std::optional(std::move(line));
}

struct EvalSession {
  Result<> configure(const node::NodeSource& source) {
    const config::Config knobs = TRY(node::load_config(source, TRY(node::probe(source))));
    TRY(config::use_site_maps(knobs));
    enable_user_home = config::to_boolean(TRY(knobs.value("CLASSAD_ENABLE_USER_HOME"))).value_or(false);
    return {};
  }

  Result<std::string> value_of(std::string_view text) const {
    if (text.size() > kMaxExpressionLineBytes)
      return fail("longer than {}", format_size(kMaxExpressionLineBytes));
    const classad::Expr expr = TRY(classad::parse_expr(text, classad::Syntax::new_style));
    const classad::EvalOptions options{.enable_user_home = enable_user_home};
    const classad::Value value =
        classad::evaluate(expr, my ? &*my : nullptr, target ? &*target : nullptr, options);
    return value.to_string(classad::Syntax::new_style);
  }

  // `origin` names the text in a message.
  void answer(std::string_view text, std::string_view origin) {
    const Result<std::string> value = value_of(text);
    if (json) {
      fmt::print("{{\"{}\": {}}}\n", value ? "value" : "error",
                 classad::json_quoted(value ? *value : value.error().message));
    } else if (value) {
      fmt::print("{}\n", *value);
    } else {
      fmt::print(stderr, "agent: {}: {}\n", origin, value.error().message);
    }
    // Whoever writes the next line may be waiting for this answer.
    std::fflush(stdout);
    all_parsed &= static_cast<bool>(value);
  }

  Result<> answer_each_line() {
    for (std::size_t number = 1; const auto line = read_expression_line(); ++number) {
      const std::string_view text = number == 1 ? without_byte_order_mark(*line) : *line;
      if (json || !trim(text).empty()) answer(text, fmt::format("line {}", number));
    }
    if (std::ferror(stdin)) return fail_errno("cannot read standard input");
    return {};
  }

  bool json = false;
  std::optional<classad::Ad> my;
  std::optional<classad::Ad> target;
  bool enable_user_home = false;
  bool all_parsed = true;
};

Result<int> run_eval(const EvalArguments& arguments, const node::NodeSource& source) {
  if ((arguments.my == "-") + (arguments.target == "-") + arguments.expressions.empty() > 1) {
    return usage_error(fail("standard input can hold only one of --my, --target and the expressions"));
  }
  EvalSession session{.json = arguments.json};
  // The machine's own configuration stays unread, so that a broken one does not stop the search for its
  // fault.
  if (source.config_file || !source.overrides.empty()) TRY(session.configure(source));
  session.my = TRY(read_optional_ad(arguments.my));
  session.target = TRY(read_optional_ad(arguments.target));
  for (const std::string& text : arguments.expressions)
    session.answer(text, fmt::format("'{}'", printable(text.substr(0, 60))));
  if (arguments.expressions.empty()) TRY(session.answer_each_line());
  // With --json, a line that does not parse has had its answer like any other.
  return session.all_parsed || (arguments.json && arguments.expressions.empty()) ? kExitSuccess
                                                                                 : kExitFailure;
}

}  // namespace

Command eval_command() {
  const auto arguments = std::make_shared<EvalArguments>();
  return {
      .name = "eval",
      .summary = "Evaluate ClassAd expressions",
      .examples =
          "  agent eval 'quantize(3000, {1024})'\n"
          "  agent eval --my slot.ad --target job.ad Requirements TARGET.Requirements\n"
          "  agent eval --json < expressions.txt",
      .arguments =
          {{"--json", &arguments->json, "One line for each expression: its value, or why it does not parse"},
           {"--my", &arguments->my, "The ad that MY names: a file in long, new or JSON syntax", "AD"},
           {"--target", &arguments->target, "The ad that TARGET names", "AD"},
           {"EXPR", &arguments->expressions, "Expressions in new syntax; without any, one per input line"}},
      .accepts_other_machine = true,
      .run = [arguments](const node::NodeSource& source) { return run_eval(*arguments, source); }};
}

}  // namespace startd::cli
