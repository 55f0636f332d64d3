#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <memory>

#include "agent/cli/command.h"
#include "agent/daemon/control/control_client.h"
#include "agent/guard/process.h"
#include "agent/guard/setuid_programs.h"
#include "agent/local/ledger_slots.h"
#include "agent/local/run_report.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/host/privileges.h"
#include "slots/classad/ad_text.h"

namespace startd::cli {
namespace {

constexpr int kExitRunFailed = 125;
constexpr double kSecondsBetweenWaitNotices = 2;

struct RunOptions {
  std::optional<std::string> cpus;
  std::optional<std::string> memory;
  std::optional<std::string> gpus;
  std::optional<std::string> report;
  bool no_wait = false;
  bool setuid = false;
  std::vector<std::string> command;
};

Result<int> parse_count_flag(std::string_view flag, const std::optional<std::string>& text, int least) {
  const std::optional<std::int64_t> count = text ? parse_integer(*text) : least;
  if (!count || *count < least)
    return fail("{} takes a whole number of {} or more, not '{}'", flag, least, *text);
  if (*count > INT32_MAX) return fail("{} {} is more than any machine has", flag, *text);
  return static_cast<int>(*count);
}

bool needs_setuid(const RunOptions& options) {
  return options.setuid || guard::gains_privileges(options.command.front());
}

Result<local::RunRequest> parse_run_request(const RunOptions& options) {
  local::RunRequest request{.command = options.command, .uid = privileges().uid, .wait = !options.no_wait};
  request.cpus = TRY(parse_count_flag("--cpus", options.cpus, 1));
  request.gpus = TRY(parse_count_flag("--gpus", options.gpus, 0));
  if (options.memory) request.memory_bytes = TRY(in_context("--memory", parse_size(*options.memory, kMiB)));
  if (request.memory_bytes == 0) return fail("--memory takes a size above zero, not '{}'", *options.memory);
  request.can_be_movable = local::can_be_movable(needs_setuid(options));
  return request;
}

// Before the job, so that hours of work do not end without their report. Leaves the file as it is.
Result<> check_report_file(const std::string& path) {
  if (path == "/dev/stdout" || path == "/dev/stderr") return {};
  struct stat info {};
  const bool exists = stat(path.c_str(), &info) == 0;
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  if (exists && S_ISDIR(info.st_mode)) return fail("cannot write the report {}: it is a folder", path);
  if (access(exists || path.empty() ? path.c_str() : folder.c_str(), W_OK) != 0)
    return fail_errno("cannot write the report {}", path);
  return {};
}

Result<> write_report(const std::string& path, const classad::Ad& ad) {
  const std::string text = classad::to_json_line(ad) + "\n";
  // Opened anew, a redirected stream would lose what the job has written.
  if (path == "/dev/stdout") return write_all(STDOUT_FILENO, text);
  if (path == "/dev/stderr") return write_all(STDERR_FILENO, text);
  return write_all(TRY(open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, 0666)).get(), text);
}

// A signal that ends the wait gives the same status as one that ends the job. exec resets these handlers.
void exit_on_signals() {
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) {
    if (std::signal(number, [](int caught) { _exit(128 + caught); }) == SIG_IGN)
      (void)std::signal(number, SIG_IGN);
  }
}

guard::Environment local_environment(const local::SlotGrant& grant) {
  guard::Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  guard::set_cpu_variables(environment, grant.thread_variables, grant.guard.cpu_count, grant.guard.cpus.own,
                           false);
  guard::add_missing(environment,
                     guard::parallel_runtime_defaults(grant.guard.cpu_count, grant.guard.cpus.own));
  return guard::with_variables(std::move(environment), grant.environment);
}

Result<int> run_in_slot(const RunOptions& options, const local::RunRequest& request, local::SlotGrant grant) {
  const local::LocalJob job{request.command, local_environment(grant), grant.guard,
                            grant.cgroups,   needs_setuid(options),    grant.gpu_handles};
  const local::LocalOutcome outcome = TRY(local::run_local_job(job, std::move(grant.hold)));
  const guard::JobStatus& status = outcome.status;
  for (const std::string& note : status.notes) log::warning("{}", note);
  if (status.phase == guard::Phase::failed) {
    if (status.failed_step != guard::StartStep::exec) return status.failure;
    log::error("{}", status.failure.message);
  }
  Result<> reported;
  if (options.report) reported = write_report(*options.report, local::final_job_ad(request, grant, outcome));
  if (const std::string verdict = local::guard_verdict(status, grant.guard); !verdict.empty())
    log::error("{}", verdict);
  if (!outcome.use.empty()) {
    const std::string advice = slots::idle_gpu_advice(local::final_job_ad(request, grant, outcome));
    if (!advice.empty()) log::warning("the job {}", advice);
  }
  TRY(in_context("the report is lost", reported));
  return local::shell_status(status);
}

// On a busy machine the reason changes with every job that ends, so not each change gets a line.
local::WaitNotice wait_notice() {
  return [told_at = std::optional<double>()](const std::string& reason) mutable {
    const double now = guard::monotonic_seconds();
    if (told_at && now < *told_at + kSecondsBetweenWaitNotices) return;
    log::info("{}waiting for a slot: the job {}", told_at ? "still " : "", reason);
    told_at = now;
  };
}

Result<int> run_local_command(const RunOptions& options, const node::NodeSource& source) {
  const Result<local::RunRequest> request = parse_run_request(options);
  if (!request) return usage_error(request.error());
  if (options.report) TRY(check_report_file(*options.report));
  exit_on_signals();
  const local::WaitNotice notice = wait_notice();
  node::Unprobed unprobed = TRY(node::load_unprobed(source));
  // A run inside a job divides that job's CPUs.
  const bool is_nested = std::getenv("AGENT_CPU_LIST") != nullptr;
  std::optional<Channel> server =
      is_nested ? std::nullopt
                : daemon::connect_to_daemon(TRY(config::compile_daemon_address(unprobed.config)));
  std::optional<node::Node> node;
  if (!server) {
    node = TRY(node::load_slots(TRY(node::compile_settings(std::move(unprobed))),
                                request->gpus > 0 ? node::Gpus::tried : node::Gpus::only_listed));
  } else if (!source.overrides.empty()) {
    // The daemon has checked the files, but not these.
    TRY(node::compile_settings(std::move(unprobed)));
  }
  Result<local::SlotGrant> grant = server ? daemon::acquire_from_daemon(*std::move(server), *request, notice)
                                          : local::acquire_from_ledger(*node, *request, notice);
  if (!grant)
    return fail("{}{}", grant.error().message.starts_with("needs ") ? "the job " : "", grant.error().message);
  return run_in_slot(options, *request, *std::move(grant));
}

}  // namespace

Command run_command() {
  auto options = std::make_shared<RunOptions>();
  return {
      .name = "run",
      .summary = "Run a command on CPUs of its own",
      .examples =
          "  agent run --cpus 4 -- make -j4\n"
          "  agent run --cpus 8 --memory 16G --gpus 1 -- python3 train.py\n"
          "  agent run --no-wait --report job.json -- ./simulate\n",
      .arguments = {{"--cpus", &options->cpus, "How many CPUs it gets (default 1)", "N"},
                    {"--memory", &options->memory,
                     "End it if it uses more, such as 512M or 1.5G (default: no limit)", "SIZE"},
                    {"--gpus", &options->gpus, "How many GPUs it gets (default 0)", "N"},
                    {"--no-wait", &options->no_wait, "Fail at once if the machine is full"},
                    {"--setuid", &options->setuid,
                     "Let it start setuid programs, also under the daemon's guard"},
                    {"--report", &options->report, "Write the job's final ad here, as JSON", "FILE"},
                    {"COMMAND", &options->command, "The program and its arguments", "", true}},
      .wraps_program = true,
      .failure_status = kExitRunFailed,
      .run = [options](const node::NodeSource& source) { return run_local_command(*options, source); },
  };
}

}  // namespace startd::cli
