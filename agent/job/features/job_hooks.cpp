// The site's job hooks: running/hooks.h. A job stays away if one of its hooks is unusable.
#include <sys/stat.h>

#include "agent/job/features/feature.h"
#include "agent/job/running/hooks.h"
#include "probes/base/log.h"

namespace startd::job::features {
namespace {

constexpr config::KnobType kHookText = {config::KnobType::Syntax::text};

constexpr config::Knob kHookKnobs[] = {
    {"STARTER_JOB_HOOK_KEYWORD", kHookText, "", config::added_field<HookSettings, &HookSettings::keyword>,
     "The keyword of every job's [hooks](hooks.md)."},
    {"STARTER_DEFAULT_JOB_HOOK_KEYWORD", kHookText, "",
     config::added_field<HookSettings, &HookSettings::default_keyword>,
     "The same for jobs whose `HookKeyword` names no hooks."},
    {"<keyword>_HOOK_PREPARE_JOB_BEFORE_TRANSFER", kHookText, "", nullptr,
     "Runs before the input is fetched."},
    {"<keyword>_HOOK_PREPARE_JOB", kHookText, "", nullptr, "Runs after that."},
    {"<keyword>_HOOK_UPDATE_JOB_INFO", kHookText, "", nullptr,
     "Runs as the job starts, and with each update."},
    {"<keyword>_HOOK_JOB_EXIT", kHookText, "", nullptr, "Runs before the output is sent."},
};

Result<> check_hook_program(const std::string& path) {
  struct stat file {};
  struct stat folder {};
  if (!path.starts_with('/')) return fail("{} is not an absolute path", path);
  if (stat(path.c_str(), &file) != 0 || stat(path.substr(0, path.rfind('/') + 1).c_str(), &folder) != 0)
    return errno == EACCES ? Result<>()
                           : fail_errno("{}", path);  // the jobs' accounts may see more than ours
  if (!S_ISREG(file.st_mode) || (file.st_mode & 0111) == 0) return fail("{} is no program", path);
  if (((file.st_mode | folder.st_mode) & S_IWOTH) != 0) return fail("anyone can change {}", path);
  return {};
}

Result<> check_hooks(const config::Settings& settings, const std::string& keyword) {
  using enum Hook::Kind;
  for (const Hook::Kind kind : {prepare_before_transfer, prepare, update, exit}) {
    if (const std::optional<Hook> hook = TRY(find_hook(settings, keyword, kind)))
      TRY(in_context(hook->knob, check_hook_program(hook->arguments[0])));
  }
  return {};
}

Support probe_job_hooks(const FeatureHost& host) {
  const config::Settings& settings = host.node.settings;
  const HookSettings& site = settings.added.get<HookSettings>();
  std::vector<std::string> clauses;
  for (const std::string& keyword : hook_keywords(settings)) {
    const Result<> usable = check_hooks(settings, keyword);
    if (usable || (!site.keyword.empty() && !equals_nocase(keyword, site.keyword))) continue;
    log::warning("{}; jobs that would get this hook do not start here", usable.error().message);
    const bool is_for_all = !site.keyword.empty() || equals_nocase(keyword, site.default_keyword);
    clauses.push_back(is_for_all ? "false"
                                 : fmt::format(R"((TARGET.HookKeyword == "{}") =!= true)", keyword));
  }
  return {.is_missing = !clauses.empty(), .not_needed = join(clauses, " && ")};
}

}  // namespace

Feature job_hooks() { return {"this job's hooks, one of which is unusable", probe_job_hooks, kHookKnobs}; }

}  // namespace startd::job::features
