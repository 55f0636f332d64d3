#include "agent/job/running/course.h"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <utility>

#include "agent/guard/process.h"
#include "agent/job/names.h"

namespace startd::job {
namespace {

constexpr std::array kContainerWishes = {"ContainerImage", "DockerImage",     "SingularityImage",
                                         "WantContainer",  "WantDocker",      "WantDockerImage",
                                         "WantSIF",        "WantSandboxImage"};

std::string_view prefix_of(Course::Program script) { return script == Course::Program::pre ? "Pre" : "Post"; }

// Whether the status is what Success<kind>ExitCode and its like name. Nothing if they name none.
std::optional<bool> is_success_of(std::string_view kind, const classad::Ad& job, int wait_status) {
  const std::optional<std::int64_t> code = job.integer(fmt::format("Success{}ExitCode", kind));
  const std::optional<std::int64_t> signal = job.integer(fmt::format("Success{}ExitSignal", kind));
  if (!code && !signal) return std::nullopt;
  if (job.boolean(fmt::format("Success{}ExitBySignal", kind)).value_or(false))
    return WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == signal;
  return WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == code.value_or(0);
}

}  // namespace

Course Course::of(const classad::Ad& job, bool scripts_leave_container) {
  return {.program = job.string("PreCmd") ? Program::pre : Program::main,
          .has_post = job.string("PostCmd").has_value(),
          .scripts_leave_container = scripts_leave_container};
}

Course::Next Course::next(const classad::Ad& job, int wait_status, const Fate& fate) const {
  if (program == Program::post || fate.stop == Stop::kill || fate.failure) return Next::end;
  const bool may_go_on = fate.stop == Stop::none;
  if (program == Program::pre) return may_go_on && !script_failure(job, wait_status) ? Next::main : Next::end;
  if (may_go_on && job.boolean("WantFTOnCheckpoint").value_or(false) &&
      is_success_of("Checkpoint", job, wait_status).value_or(wait_status == 0))
    return Next::checkpoint;
  return has_post ? Next::post : Next::end;
}

// As in HTCondor: only the job's own end takes processes with it, and not those from PreCmd.
guard::Survival Course::survival(const classad::Ad& job) const {
  if (program != Program::main) return {.of_all = program == Program::pre && !scripts_leave_container};
  if (!job.boolean("WantFTOnCheckpoint").value_or(false)) return {.of_elders = has_post};
  // The worker for such a checkpoint needs the job's cgroup to itself.
  if (job.contains("TransferPlugins")) return {};
  const auto number = [&](std::string_view name) { return job.integer(name).value_or(0) & 0xff; };
  const bool by_signal = job.boolean("SuccessCheckpointExitBySignal").value_or(false);
  return {.of_all_at_status =
              by_signal ? number("SuccessCheckpointExitSignal") : number("SuccessCheckpointExitCode") << 8,
          .of_elders = has_post};
}

std::optional<Hold> Course::script_failure(const classad::Ad& job, int wait_status) const {
  if (program == Program::main || is_success_of(prefix_of(program), job, wait_status).value_or(true))
    return std::nullopt;
  return Hold{program == Program::pre ? hold_code::kPreScriptFailed : hold_code::kPostScriptFailed, 0,
              fmt::format("its {}Cmd failed with {}", prefix_of(program), guard::describe_exit(wait_status))};
}

std::optional<Hold> Course::failure_at(const classad::Ad& job, const guard::JobStatus& ended,
                                       const Fate& fate) const {
  if (fate.stop != Stop::none) return std::nullopt;
  std::optional<Hold> failure = script_failure(job, ended.wait_status);
  if (failure && ended.is_told_to_end)
    failure = Hold{.reason = failure->reason + ", since the node is shutting down"};
  return failure;
}

classad::Ad Course::script_attributes(int wait_status) const {
  classad::Ad ad;
  if (program == Program::main) return ad;
  const bool by_signal = WIFSIGNALED(wait_status);
  ad.set(fmt::format("{}ExitBySignal", prefix_of(program)), by_signal);
  ad.set(fmt::format("{}Exit{}", prefix_of(program), by_signal ? "Signal" : "Code"),
         by_signal ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
  return ad;
}

std::map<std::string, std::string> Course::variables(const guard::JobStatus* exited) const {
  if (program != Program::post && exited == nullptr) return {};
  const int status = exited != nullptr ? exited->wait_status : main_wait_status;
  if (WIFSIGNALED(status)) return {{"_CONDOR_MAINJOB_EXIT_SIGNAL", std::to_string(WTERMSIG(status))}};
  return {{"_CONDOR_MAINJOB_EXIT_CODE", std::to_string(WEXITSTATUS(status))}};
}

void Course::go_on(Next next, const guard::JobStatus& ended) {
  const guard::JobStatus so_far = whole(ended);
  start_time = so_far.start_time;
  wall_seconds = so_far.usage.wall_seconds;
  user_seconds = so_far.usage.user_seconds;
  system_seconds = so_far.usage.system_seconds;
  peak_memory_bytes = so_far.usage.peak_memory_bytes;
  main_wait_status = ended.wait_status;
  main_pid = ended.pid;
  owes_checkpoint = next == Next::checkpoint;
  program = next == Next::post ? Program::post : Program::main;
  ++attempt;
}

void Course::end_checkpoint(const Fate& fate) {
  if (std::exchange(owes_checkpoint, false) && has_post && fate.stop == Stop::graceful && !fate.failure)
    program = Program::post;
}

guard::JobStatus Course::whole(guard::JobStatus status) const {
  if (attempt == 1) return status;
  guard::Usage& usage = status.usage;
  status.start_time = start_time;
  usage.wall_seconds += wall_seconds;
  usage.user_seconds += user_seconds;
  usage.system_seconds += system_seconds;
  usage.peak_memory_bytes = std::max(usage.peak_memory_bytes, peak_memory_bytes);
  if (usage.wall_seconds > 0) usage.cpus = (usage.user_seconds + usage.system_seconds) / usage.wall_seconds;
  if (program == Program::post) {
    status.wait_status = main_wait_status;
    status.pid = main_pid;
  }
  return status;
}

classad::Ad Course::script_ad(classad::Ad job, const std::string& sandbox) const {
  const auto own = [&](std::string_view name) {
    return job.string(fmt::format("{}{}", prefix_of(program), name));
  };
  job.set("Cmd", join_path(sandbox, own("Cmd").value_or("")));
  job.set("TransferExecutable", false);
  job.set("DockerOverrideEntrypoint", true);
  for (const char* name : {"Args", "Arguments", "Env", "Environment"}) {
    const std::string value = own(name).value_or("");
    value.empty() ? void(job.erase(name)) : job.set(name, value);
  }
  for (const char* name : {"In", "Out", "Err", "RemoteIwd", "InteractiveJob", "ManifestDesired",
                           "ManifestDir", "ContainerServiceNames"})
    job.erase(name);
  return scripts_leave_container ? without_container(std::move(job)) : job;
}

bool has_scripts_and_own_container(const classad::Ad& job) {
  const auto has = [&](const char* name) { return job.contains(name); };
  return (has("PreCmd") || has("PostCmd")) && std::ranges::any_of(kContainerWishes, has);
}

classad::Ad without_container(classad::Ad job) {
  for (const char* name : kContainerWishes) job.erase(name);
  return job;
}

Result<std::int64_t> seconds_until_start(const classad::Ad& job, std::int64_t now, std::int64_t starts_at) {
  if (!job.contains("DeferralTime")) return 0;
  const auto seconds = [&](std::string_view name) {
    constexpr std::int64_t kFarthest = std::int64_t{1} << 40;
    return std::clamp(job.integer(name).value_or(0), -kFarthest, kFarthest);
  };
  if (seconds("DeferralTime") <= 0) return fail("its DeferralTime is not a time");
  const std::int64_t left =
      (starts_at > 0 ? starts_at : seconds("DeferralTime") + seconds("DeferralOffset")) - now;
  if (left < 0 && -left > seconds("DeferralWindow"))
    return fail("it missed its deferred execution time by {} s", -left);
  return std::max<std::int64_t>(left, 0);
}

}  // namespace startd::job
