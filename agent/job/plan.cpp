#include "agent/job/plan.h"

#include <cstring>

#include "agent/job/names.h"
#include "agent/pool/wire/message.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

// condor_submit puts this where a value needs the sandbox's path.
constexpr std::string_view kSandboxPlaceholder = "#CoNdOrScRaTcHdIr#";

Result<std::vector<std::string>> job_arguments(const classad::Ad& job) {
  if (const auto text = job.string("Arguments")) return split_new_arguments(*text);
  return split_old_arguments(job.string("Args").value_or(""));
}

// Before anything is split into words, which takes many times the memory.
Result<> check_size(const classad::Ad& job) {
  constexpr std::size_t kMaxProblemBytes = 500;
  if (const std::optional<std::string> problem = job.string(wire::kAdProblemAttribute))
    return Error{printable(problem->substr(0, kMaxProblemBytes)), E2BIG};
  // Linux takes no more, whatever the stack's limit.
  constexpr std::int64_t kMaxExecBytes = 6 * kMiB;
  std::int64_t bytes = 0;
  for (const char* name : {"Args", "Arguments", "Cmd", "Env", "Environment", "Err", "In", "Iwd",
                           "ManifestDir", "Out", "RemoteIwd"}) {
    if (const classad::Value value = job.evaluate(name); value.text()) bytes += std::ssize(*value.text());
  }
  if (bytes <= kMaxExecBytes) return {};
  return Error{fmt::format("its command, arguments and environment take {}; Linux allows at most {}",
                           format_size(bytes), format_size(kMaxExecBytes)),
               E2BIG};
}

Environment condor_variables(const classad::Ad& slot, const JobSite& site,
                             const std::string& working_folder) {
  const std::string slot_name = slot.string("Name").value_or("");
  Environment variables = {
      {"BATCH_SYSTEM", "HTCondor"},
      {"_CONDOR_JOB_AD", join_path(site.sandbox, kJobAdFile)},
      {"_CONDOR_JOB_IWD", working_folder},
      {"_CONDOR_JOB_PIDS", ""},
      {"_CONDOR_MACHINE_AD", join_path(site.sandbox, kMachineAdFile)},
      {"_CONDOR_SLOT", slot_name.substr(0, slot_name.find('@'))},
  };
  for (const char* name :
       {"_CONDOR_SCRATCH_DIR", "TMPDIR", "TEMP", "TMP", "APPTAINER_CACHEDIR", "SINGULARITY_CACHEDIR"}) {
    variables[name] = site.sandbox;
  }
  for (const std::string& tag : split(slot.string("MachineResources").value_or(""))) {
    if (auto assigned = slot.string("Assigned" + tag)) variables["_CONDOR_Assigned" + tag] = *assigned;
  }
  return variables;
}

std::string with_sandbox_path(std::string_view value, std::string_view old, std::string_view sandbox) {
  std::string result;
  for (std::size_t at = 0; (at = value.find(old)) != std::string_view::npos;) {
    result.append(value.substr(0, at)).append(sandbox);
    value.remove_prefix(at + old.size());
  }
  return result.append(value);
}

Result<std::string> executable_path(const classad::Ad& job, const JobSite& site, const std::string& folder) {
  std::string command = job.string("Cmd").value_or("");
  // The image's own program runs then.
  if (command.empty() && (job.boolean("WantContainer") == true || job.boolean("WantDocker") == true))
    return command;
  if (command.empty()) return fail("the job names no executable");
  if (job.boolean("TransferExecutable").value_or(true)) {
    if (site.transfers_files) return join_path(site.sandbox, base_name(command));
  } else if (job.boolean("PreserveRelativeExecutable").value_or(false)) {
    return command;
  }
  return join_path(folder, command);
}

std::optional<int> signal_of(const classad::Ad& job, std::string_view attribute) {
  const std::string name = job.string(attribute).value_or("");
  const std::int64_t number = job.integer(attribute).value_or(parse_integer(name).value_or(0));
  if (number > 0 && number < NSIG) return static_cast<int>(number);

  const std::string_view bare = std::string_view(name).substr(starts_with_nocase(name, "SIG") ? 3 : 0);
  for (int signal = 1; signal < NSIG && !bare.empty(); ++signal) {
    const char* known = sigabbrev_np(signal);
    if (known != nullptr && equals_nocase(bare, known)) return signal;
  }
  return std::nullopt;
}

}  // namespace

void JobPlan::suggest(const std::string& name, std::string value) {
  if (std::string& current = environment[name]; current.empty()) current = std::move(value);
}

guard::JobSpec JobPlan::final_spec(const JobSite& site) const {
  guard::JobSpec result = spec;
  for (const auto& [name, value] : environment) {
    std::string text = with_sandbox_path(value, kSandboxPlaceholder, site.sandbox);
    if (!sandbox_inside.empty()) text = with_sandbox_path(text, site.sandbox, sandbox_inside);
    result.environment.push_back(fmt::format("{}={}", name, text));
  }
  if (!sandbox_inside.empty())
    result.environment.push_back("_CONDOR_SCRATCH_DIR_OUTSIDE_CONTAINER=" + site.sandbox);
  return result;
}

Result<JobPlan> basic_plan(const JobFacts& facts) {
  TRY(check_size(facts.job));
  const classad::Ad& job = facts.job;
  const JobSite& site = facts.site;
  const std::string iwd = site.transfers_files ? site.sandbox : job.string("Iwd").value_or("");
  if (!iwd.starts_with('/')) return fail("its Iwd '{}' is not an absolute path", printable(iwd));

  JobPlan plan;
  guard::JobSpec& spec = plan.spec;
  const std::optional<std::string> remote_iwd = job.string("RemoteIwd");
  spec.working_folder = remote_iwd ? join_path(iwd, *remote_iwd) : iwd;
  spec.executable = TRY(executable_path(job, site, spec.working_folder));
  spec.arguments = TRY(in_context("bad arguments", job_arguments(job)));
  spec.arguments.insert(spec.arguments.begin(), spec.executable);

  plan.environment = condor_variables(facts.slot, site, spec.working_folder);
  plan.environment.merge(TRY(in_context("bad environment", job_environment(job))));

  const StreamNames streams = stream_names(job, site);
  const auto path_of = [&](const std::string& name) {
    return join_path(iwd, name.empty() ? kNullFile : name);
  };
  spec.input = path_of(streams.input);
  spec.output = path_of(streams.output);
  spec.error = path_of(streams.error);
  spec.append = !job.boolean("EraseOutputAndErrorOnRestart").value_or(true);
  return plan;
}

KillSignals kill_signals(const classad::Ad& job) {
  const int vacate = signal_of(job, "KillSig").value_or(SIGTERM);
  return {vacate, signal_of(job, "RemoveKillSig").value_or(vacate),
          signal_of(job, "HoldKillSig").value_or(SIGTERM)};
}

}  // namespace startd::job
