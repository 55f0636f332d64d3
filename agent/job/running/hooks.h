// The site's job hooks: which ones a job gets, and what the answer of one that prepares it means. Pure.
#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/job/hold.h"
#include "agent/job/plan.h"
#include "probes/base/program.h"
#include "probes/base/text.h"
#include "slots/classad/ad.h"
#include "slots/settings/settings.h"

namespace startd::job {

inline constexpr std::size_t kMaxHookOutputBytes = std::size_t{1} << 20;

struct HookSettings {
  std::string keyword;
  std::string default_keyword;
};

struct Hook {
  enum class Kind { prepare_before_transfer, prepare, update, exit };

  std::string knob;
  std::vector<std::string> arguments;  // the first is the program
  std::chrono::seconds time_limit{};
};

inline constexpr std::string_view kHookPatterns =
    "*_HOOK_PREPARE_JOB_BEFORE_TRANSFER *_HOOK_PREPARE_JOB *_HOOK_UPDATE_JOB_INFO *_HOOK_JOB_EXIT";

// All that name a hook.
std::set<std::string, LessNocase> hook_keywords(const config::Settings& settings);
// Empty if the job has none.
std::string hook_keyword(const config::Settings& settings, const classad::Ad& job);
// Nothing if the keyword has no such hook. Fails for one whose knobs are malformed.
Result<std::optional<Hook>> find_hook(const config::Settings& settings, const std::string& keyword,
                                      Hook::Kind kind);
bool has_prepare_hook(const config::Settings& settings, const std::string& keyword);
// An expression that is true of a TARGET which gets such a hook.
std::string prepared_jobs(const config::Settings& settings);

struct HookAnswer {
  classad::Ad changes;  // to the job's ad
  std::optional<Hold> failure;
  std::vector<std::string> notes;  // for the log
};

HookAnswer read_hook_answer(const Hook& hook, const Result<ProgramEnd>& end);
// `shown` is the ad that the hook got. What it only repeats of that is no change.
void apply_hook_changes(classad::Ad& job, const classad::Ad& shown, const classad::Ad& changes);
// Whether a sandbox that was made by one plan serves the plan that the hooks have led to.
bool sandbox_serves(const JobPlan& made, const JobPlan& wanted);

}  // namespace startd::job
