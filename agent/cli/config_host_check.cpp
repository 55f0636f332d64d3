#include "agent/cli/config_host_check.h"

#include <pwd.h>
#include <sys/stat.h>

#include "agent/job/features/site_limits.h"
#include "slots/config/names.h"
#include "slots/config/values.h"

namespace startd::cli {
namespace {

// Empty if it is a program, or if whoever asks may not look.
std::string why_no_program(const std::string& path) {
  struct stat info {};
  if (stat(path.c_str(), &info) != 0) return errno == EACCES ? "" : "does not exist";
  return S_ISREG(info.st_mode) && (info.st_mode & 0111) != 0 ? "" : "is not executable";
}

}  // namespace

std::vector<config::Finding> check_host_has(const config::Settings& settings) {
  std::vector<config::Finding> findings = job::features::unmet_disk_limits(settings, privileges());
  for (config::Finding& finding : job::features::unmet_network_limits(settings, privileges()))
    findings.push_back(std::move(finding));
  const auto report = [&](const config::Origin& origin, std::string_view what, const std::string& value,
                          const std::string& lack) {
    if (lack.empty()) return;
    findings.push_back({config::Finding::Severity::warning, config::Finding::Kind::other, origin,
                        fmt::format("{} is {}, which {}", what, config::excerpt(value), lack)});
  };
  for (const config::CronJob& job : settings.cron.jobs) {
    const std::string path =
        job.executable.starts_with('/') ? job.executable : job.working_folder + "/" + job.executable;
    report(job.origin, fmt::format("STARTD_CRON_{}_EXECUTABLE", job.name), path, why_no_program(path));
  }
  for (const auto& [name, macro] : settings.config->macros()) {
    const bool is_for_type = config::matches_pattern("SLOT_TYPE_<N>.*", name);
    const std::string_view knob =
        is_for_type ? std::string_view(name).substr(name.find('.') + 1) : config::without_subsystem(name);
    const bool is_wrapper = equals_nocase(knob, "USER_JOB_WRAPPER");
    // One that is made of the slot's name differs from slot to slot.
    const bool is_account = config::matches_any("SLOT<N>_USER SLOT<N>_<N>_USER NOBODY_SLOT_USER", knob) &&
                            to_upper(macro.raw).find("STARTER_SLOT_NAME") == std::string::npos;
    const std::string value = is_wrapper || is_account ? settings.config->value(name).value_or("") : "";
    if (value.empty()) continue;
    if (is_wrapper) report(macro.origin, name, value, why_no_program(value));
    if (is_account && getpwnam(value.c_str()) == nullptr)
      report(macro.origin, name, value, "is no account on this host");
  }
  return findings;
}

}  // namespace startd::cli
