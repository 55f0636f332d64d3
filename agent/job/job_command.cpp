#include "agent/job/job_command.h"

#include <cstring>

#include "agent/job/names.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

// condor_submit puts this where a value needs the sandbox's path.
constexpr std::string_view kSandboxPlaceholder = "#CoNdOrScRaTcHdIr#";
constexpr std::size_t kMaxQuotedArguments = 200;

Result<std::vector<std::string>> job_arguments(const classad::Ad& job) {
  if (const auto text = job.string("Arguments")) return split_new_arguments(*text);
  return split_old_arguments(job.string("Args").value_or(""));
}

Result<Environment> job_environment(const classad::Ad& job) {
  if (const auto text = job.string("Environment")) return split_new_environment(*text);
  const std::string delimiter = job.string("EnvDelim").value_or("");
  return split_old_environment(job.string("Env").value_or(""), delimiter.empty() ? ';' : delimiter[0]);
}

Environment condor_variables(const classad::Ad& slot, const JobSite& site, const std::string& working_folder,
                             const CommandOptions& options) {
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
  if (!options.wrapper.empty()) {
    variables["_CONDOR_WRAPPER_ERROR_FILE"] = join_path(site.sandbox, kWrapperFailureFile);
  }
  return variables;
}

void overlay(Environment& environment, const Environment& later) {
  for (const auto& [name, value] : later) environment[name] = value;
}

std::string with_sandbox_path(std::string_view value, std::string_view sandbox) {
  std::string result;
  for (std::size_t at = 0; (at = value.find(kSandboxPlaceholder)) != std::string_view::npos;) {
    result.append(value.substr(0, at)).append(sandbox);
    value.remove_prefix(at + kSandboxPlaceholder.size());
  }
  return result.append(value);
}

Result<Environment> full_environment(const classad::Ad& job, const classad::Ad& slot, const JobSite& site,
                                     const std::string& working_folder, const CommandOptions& options) {
  Environment environment = options.site_environment;
  overlay(environment, TRY(job_environment(job)));
  for (const auto& [name, value] : options.default_environment) {
    if (std::string& current = environment[name]; current.empty()) current = value;
  }
  overlay(environment, condor_variables(slot, site, working_folder, options));
  overlay(environment, options.forced_environment);
  for (auto& [name, value] : environment) value = with_sandbox_path(value, site.sandbox);
  return environment;
}

Result<std::string> executable_path(const classad::Ad& job, const JobSite& site, const std::string& folder) {
  std::string command = job.string("Cmd").value_or("");
  if (command.empty()) return fail("the job names no executable");
  if (job.boolean("TransferExecutable").value_or(true)) {
    if (site.transfers_files) return join_path(site.sandbox, base_name(command));
  } else if (job.boolean("PreserveRelativeExecutable").value_or(false)) {
    return command;
  }
  return join_path(folder, command);
}

Result<JobCommand> build_command(const classad::Ad& job, const classad::Ad& slot, const JobSite& site,
                                 const CommandOptions& options) {
  const std::string iwd = site.transfers_files ? site.sandbox : job.string("Iwd").value_or("");
  if (!iwd.starts_with('/')) return fail("its Iwd '{}' is not an absolute path", printable(iwd));

  JobCommand command;
  const std::optional<std::string> remote_iwd = job.string("RemoteIwd");
  command.working_folder = remote_iwd ? join_path(iwd, *remote_iwd) : iwd;

  if (!options.wrapper.empty()) command.arguments.push_back(options.wrapper);
  command.arguments.push_back(TRY(executable_path(job, site, command.working_folder)));
  command.executable = command.arguments.front();
  const std::vector<std::string> arguments = TRY(in_context("bad arguments", job_arguments(job)));
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  command.environment =
      TRY(in_context("bad environment", full_environment(job, slot, site, command.working_folder, options)));

  const StreamNames streams = stream_names(job, site);
  const auto path_of = [&](const std::string& name) {
    return join_path(iwd, name.empty() ? kNullFile : name);
  };
  command.input = path_of(streams.input);
  command.output = path_of(streams.output);
  command.error = path_of(streams.error);
  command.append_output = !job.boolean("EraseOutputAndErrorOnRestart").value_or(true);

  command.signals = kill_signals(job);
  command.core_size = job.integer("CoreSize").value_or(0);
  return command;
}

int signal_of(const classad::Ad& job, std::string_view attribute) {
  const std::string name = job.string(attribute).value_or("");
  const std::int64_t number = job.integer(attribute).value_or(parse_integer(name).value_or(0));
  if (number > 0 && number < NSIG) return static_cast<int>(number);

  const std::string_view bare = std::string_view(name).substr(starts_with_nocase(name, "SIG") ? 3 : 0);
  for (int signal = 1; signal < NSIG && !bare.empty(); ++signal) {
    const char* known = sigabbrev_np(signal);
    if (known != nullptr && equals_nocase(bare, known)) return signal;
  }
  return SIGTERM;
}

std::string exec_description(const JobCommand& command) {
  std::string text = fmt::format("Failed to execute '{}'", command.executable);
  if (command.arguments.size() < 2) return text;
  const std::string arguments = join({command.arguments.begin() + 1, command.arguments.end()}, " ");
  return fmt::format("{} with arguments {}{}", text, arguments.substr(0, kMaxQuotedArguments),
                     arguments.size() > kMaxQuotedArguments ? "..." : "");
}

std::string_view exec_hint(int error_number) {
  switch (error_number) {
    case ENOENT:
      return ". If the file is there, its interpreter is not: check its #! line for a wrong path "
             "or a Windows line end";
    case ENOEXEC: return ". A script needs a #! line, and a program must be built for this kind of machine";
    default: return "";
  }
}

}  // namespace

std::variant<JobCommand, Hold> make_job_command(const classad::Ad& job, const classad::Ad& slot,
                                                const JobSite& site, const CommandOptions& options) {
  Result<JobCommand> command = build_command(job, slot, site, options);
  if (command) return *std::move(command);
  return Hold{hold_code::kFailedToCreateProcess, EINVAL, "Cannot start the job: " + command.error().message};
}

KillSignals kill_signals(const classad::Ad& job) {
  return {signal_of(job, "KillSig"), signal_of(job, "RemoveKillSig"), signal_of(job, "HoldKillSig")};
}

Hold start_failure(const JobCommand& command, StartStep step, int error_number) {
  const auto hold = [&](int code, const std::string& what, std::string_view hint = "") {
    const std::string text = system_error(error_number, printable(what)).message;
    return Hold{code, error_number, fmt::format("{} (errno {}){}", text, error_number, hint)};
  };
  const auto cannot_open = [&](int code, const std::string& path, std::string_view stream) {
    return hold(code, fmt::format("Failed to open '{}' as standard {}", path, stream));
  };
  switch (step) {
    case StartStep::input: return cannot_open(hold_code::kUnableToOpenInput, command.input, "input");
    case StartStep::output: return cannot_open(hold_code::kUnableToOpenOutput, command.output, "output");
    case StartStep::error: return cannot_open(hold_code::kUnableToOpenOutput, command.error, "error");
    case StartStep::working_folder:
      return hold(hold_code::kFailedToCreateProcess,
                  fmt::format("Cannot access initial working directory '{}'", command.working_folder));
    case StartStep::exec: break;
  }
  return hold(hold_code::kFailedToCreateProcess, exec_description(command), exec_hint(error_number));
}

}  // namespace startd::job
