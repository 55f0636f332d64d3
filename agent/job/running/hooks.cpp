#include "agent/job/running/hooks.h"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "agent/job/job_ad.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"
#include "slots/config/names.h"
#include "slots/settings/knob_reader.h"

namespace startd::job {
namespace {

struct HookType {
  std::string_view name;
  int seconds;  // unless <knob>_TIMEOUT is set
};

// In the order of Hook::Kind.
constexpr std::array<HookType, 4> kHookTypes = {{{"PREPARE_JOB_BEFORE_TRANSFER", 3600},
                                                 {"PREPARE_JOB", 3600},
                                                 {"UPDATE_JOB_INFO", 300},
                                                 {"JOB_EXIT", 30}}};

// From here on, a status sends the job back to its queue.
constexpr std::int64_t kFirstPassingStatus = 300;
constexpr std::size_t kMaxHookMessageBytes = 1024;
constexpr std::size_t kMaxKeywordBytes = 200;

Result<std::string> hook_value(const config::Settings& settings, const std::string& knob) {
  return settings.config->value(config::starter_name(*settings.config, knob));
}

classad::Ad read_hook_output(std::string_view output, std::vector<std::string>& notes) {
  std::vector<classad::Attribute> attributes;
  int bad_lines = 0;
  int all_terms = 0;
  for (const std::string_view line : split_lines(output)) {
    if (trim(line).empty()) continue;
    int terms = 0;
    Result<classad::Attribute> attribute = classad::parse_attribute(line, &terms);
    // What a claim's record can hold beside the job's own.
    constexpr int kMostTerms = 5000;
    if (attribute && all_terms + terms < kMostTerms) {
      all_terms += terms + 1;
      attributes.push_back(*std::move(attribute));
    } else if (++bad_lines == 1) {
      notes.push_back(fmt::format("printed '{}'", printable(line.substr(0, 80))));
    }
  }
  if (bad_lines > 0)
    notes.back() += fmt::format("; left out {} that gave no attribute", count_of(bad_lines, "line"));
  return classad::Ad(std::move(attributes));
}

}  // namespace

std::set<std::string, LessNocase> hook_keywords(const config::Settings& settings) {
  std::set<std::string, LessNocase> keywords;
  for (const auto& [name, macro] : settings.config->macros()) {
    const std::string knob = name.substr(name.rfind('.') + 1);
    if (config::matches_any(kHookPatterns, knob))
      keywords.insert(knob.substr(0, to_upper(knob).rfind("_HOOK_")));
  }
  return keywords;
}

std::string hook_keyword(const config::Settings& settings, const classad::Ad& job) {
  const HookSettings& site = settings.added.get<HookSettings>();
  if (!site.keyword.empty()) return site.keyword;
  std::string own = job.string("HookKeyword").value_or("");
  // A keyword without hooks must not get a job past the site's default ones.
  const auto is_defined = [&](const HookType& type) {
    return settings.config->is_set(
        config::starter_name(*settings.config, fmt::format("{}_HOOK_{}", own, type.name)));
  };
  const bool is_usable =
      !own.empty() && own.size() <= kMaxKeywordBytes && std::ranges::any_of(kHookTypes, is_defined);
  return is_usable ? own : site.default_keyword;
}

Result<std::optional<Hook>> find_hook(const config::Settings& settings, const std::string& keyword,
                                      Hook::Kind kind) {
  if (keyword.empty()) return std::nullopt;
  const HookType& type = kHookTypes[static_cast<std::size_t>(kind)];
  Hook hook{fmt::format("{}_HOOK_{}", keyword, type.name)};
  const std::string program = TRY(hook_value(settings, hook.knob));
  if (program.empty()) return std::nullopt;

  std::string arguments = TRY(hook_value(settings, hook.knob + "_ARGS"));
  if (arguments.empty() && kind == Hook::Kind::prepare_before_transfer)
    arguments = TRY(hook_value(settings, keyword + "_HOOK_PREPARE_JOB_ARGS"));
  hook.arguments =
      TRY(in_context(hook.knob + "_ARGS", arguments.starts_with('"') ? split_arguments(arguments)
                                                                     : split_new_arguments(arguments)));
  hook.arguments.insert(hook.arguments.begin(), program);

  const std::string limit = TRY(hook_value(settings, hook.knob + "_TIMEOUT"));
  const Result<classad::Expr> expression = classad::parse_expr(limit.empty() ? "0" : limit);
  const std::optional<std::int64_t> seconds =
      expression ? classad::evaluate(*expression, nullptr, nullptr).integer() : std::nullopt;
  if (!seconds || *seconds < 0 || *seconds > INT32_MAX)
    return fail("{}_TIMEOUT: '{}' is no number of seconds", hook.knob, printable(limit));
  hook.time_limit = std::chrono::seconds(*seconds > 0 ? *seconds : type.seconds);
  return std::optional(std::move(hook));
}

bool has_prepare_hook(const config::Settings& settings, const std::string& keyword) {
  const auto has = [&](Hook::Kind kind) { return find_hook(settings, keyword, kind).value_or(std::nullopt); };
  return has(Hook::Kind::prepare_before_transfer) || has(Hook::Kind::prepare);
}

std::string prepared_jobs(const config::Settings& settings) {
  const bool by_default = has_prepare_hook(settings, hook_keyword(settings, {}));
  std::vector<std::string> exceptions;
  for (const std::string& keyword : hook_keywords(settings)) {
    classad::Ad job;
    job.set("HookKeyword", keyword);
    if (has_prepare_hook(settings, hook_keyword(settings, job)) != by_default)
      exceptions.push_back(fmt::format(R"(TARGET.HookKeyword == "{}")", keyword));
  }
  if (exceptions.empty()) return by_default ? "true" : "false";
  return fmt::format("({}) {} true", join(exceptions, " || "), by_default ? "=!=" : "=?=");
}

HookAnswer read_hook_answer(const Hook& hook, const Result<ProgramEnd>& end) {
  HookAnswer answer;
  const auto failure = [&](int code, int subcode, std::string_view what) {
    answer.failure = Hold{code, subcode, fmt::format("the site's hook {} {}", hook.knob, what)};
    answer.changes = {};
    return answer;
  };
  if (!end) return failure(0, end.error().code, "did not run: " + end.error().message);
  if (end->timed_out) return failure(0, ETIMEDOUT, fmt::format("took over {} s", hook.time_limit.count()));
  if (end->passed_output_limit)
    return failure(hold_code::kPrepareHookFailed, 0, "printed over " + format_size(kMaxHookOutputBytes));
  if (WIFSIGNALED(end->wait_status)) return failure(0, -WTERMSIG(end->wait_status), end->describe());

  answer.changes = read_hook_output(end->output, answer.notes);
  const std::int64_t reported = answer.changes.integer("HookStatusCode").value_or(-1);
  const auto status = static_cast<int>(reported >= 0 ? std::min<std::int64_t>(reported, INT32_MAX)
                                                     : WEXITSTATUS(end->wait_status));
  const std::string message =
      printable(answer.changes.string("HookStatusMessage").value_or("").substr(0, kMaxHookMessageBytes));
  if (status != 0) {
    return failure(status < kFirstPassingStatus ? hold_code::kPrepareHookFailed : 0, status,
                   fmt::format("failed with status {}{}{}", status, message.empty() ? "" : ": ", message));
  }
  if (!message.empty()) answer.notes.push_back("says: " + message);
  return answer;
}

void apply_hook_changes(classad::Ad& job, const classad::Ad& shown, const classad::Ad& changes) {
  for (const auto& [name, value] : changes) {
    const classad::Expr* const former = shown.find(name);
    if (is_secret_attribute(name) || (former != nullptr && *former == value)) continue;
    job.set(name, value);
    // The path is one on this node.
    if (equals_nocase(name, "Cmd")) job.set("TransferExecutable", false);
  }
}

bool sandbox_serves(const JobPlan& made, const JobPlan& wanted) {
  const auto shape = [](const JobPlan& plan) {
    const guard::DiskTerms& disk = plan.disk;
    return std::tuple(plan.spec.container && plan.spec.container->runtime == guard::Runtime::docker,
                      disk.limit_bytes, disk.encrypted, plan.scratch_mounts, plan.primary_group);
  };
  // Its workers take on a container's view of paths, and never drop it.
  return shape(made) == shape(wanted) && (wanted.spec.container || !made.spec.container);
}

}  // namespace startd::job
