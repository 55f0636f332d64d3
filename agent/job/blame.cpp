#include "agent/job/blame.h"

#include "agent/guard/interpreter.h"
#include "agent/job/plan.h"
#include "agent/node/job_outcome.h"

namespace startd::job {
namespace {

using guard::StartStep;
using TaskOutcome = WorkerReport::Outcome;

constexpr int kOutOfMemorySubcode = 102;
constexpr int kInvalidDockerImage = 35;
constexpr int kSingularityTestFailed = 45;
constexpr std::size_t kMaxQuotedArguments = 200;
// A job that fits its request is mostly killed for what others use.
constexpr int kShortageTolerance = 20;
constexpr std::size_t kMostSuspects = 10'000;

std::string exec_description(const guard::JobSpec& spec) {
  std::string text = fmt::format("Failed to execute '{}'", spec.executable);
  if (spec.arguments.size() < 2) return text;
  const std::string arguments = join({spec.arguments.begin() + 1, spec.arguments.end()}, " ");
  return fmt::format("{} with arguments {}{}", text, arguments.substr(0, kMaxQuotedArguments),
                     arguments.size() > kMaxQuotedArguments ? "..." : "");
}

std::string exec_advice(const Error& failure) {
  if (const std::size_t at = failure.message.rfind(guard::kInterpreterAdvice); at != std::string::npos)
    return failure.message.substr(at);
  if (failure.code == ENOENT) return ". If the file is there, the loader or interpreter that it names is not";
  if (failure.code == ENOEXEC)
    return ". A script needs a #! line, and a program must be built for this kind of machine";
  return "";
}

// In the words of HTCondor's starter, which periodic_release expressions match against.
Hold hold_for_start(const guard::JobStatus& status, const guard::JobSpec* spec) {
  const int number = status.failure.code;
  const auto hold = [&](int code, const std::string& what, std::string_view advice = "") {
    const std::string text = system_error(number, printable(what)).message;
    return Hold{code, number, fmt::format("{} (errno {}){}", text, number, advice)};
  };
  const auto cannot_open = [&](int code, const std::string& path, std::string_view stream) {
    return hold(code, fmt::format("Failed to open '{}' as standard {}", path, stream));
  };
  if (status.failed_step == StartStep::group)
    return {hold_code::kCannotSwitchPrimaryGroup, 0, status.failure.message};
  switch (spec != nullptr ? status.failed_step : StartStep::request) {
    case StartStep::input: return cannot_open(hold_code::kUnableToOpenInput, spec->input, "input");
    case StartStep::output: return cannot_open(hold_code::kUnableToOpenOutput, spec->output, "output");
    case StartStep::error_output: return cannot_open(hold_code::kUnableToOpenOutput, spec->error, "error");
    case StartStep::working_folder:
      return hold(hold_code::kFailedToCreateProcess,
                  fmt::format("Cannot access initial working directory '{}'", spec->working_folder));
    case StartStep::exec:
      return hold(hold_code::kFailedToCreateProcess, exec_description(*spec), exec_advice(status.failure));
    default: return {hold_code::kFailedToCreateProcess, number, status.failure.message};
  }
}

Party party_for_start(const guard::JobStatus& status, const Circumstances& at) {
  const int number = status.failure.code;
  if (number == EAGAIN || number == ENOMEM || number == EMFILE || number == ENFILE) return Party::node;
  switch (status.failed_step) {
    case StartStep::account: return at.all_need_account ? Party::node : Party::unknown_user;
    case StartStep::group: return Party::job;
    case StartStep::exec:
      return (at.has_wrapper && number != E2BIG) || at.sandbox_forbids_programs ? Party::node : Party::job;
    case StartStep::working_folder:
    case StartStep::input:
    case StartStep::output:
    case StartStep::error_output: {
      const bool is_disk_trouble = number == ENOSPC || number == EDQUOT || number == EIO;
      return is_disk_trouble && !at.runs_in_place ? Party::node : Party::job;
    }
    default: return Party::node;
  }
}

// The container's driver has tried the runtime, and so knows whether that or the image has failed.
std::optional<Verdict> blame_for_container(const guard::JobStatus& status) {
  const auto& [words, number] = status.failure;
  const Hold no_process{hold_code::kFailedToCreateProcess, number, words};
  switch (status.failed_step) {
    case StartStep::apptainer:
      return Verdict{.party = Party::node, .hold = no_process, .broken_runtime = guard::Runtime::apptainer};
    case StartStep::docker:
      return Verdict{.party = Party::node, .hold = no_process, .broken_runtime = guard::Runtime::docker};
    case StartStep::apptainer_image: return Verdict{Party::job, {kSingularityTestFailed, 0, words}};
    case StartStep::docker_image: return Verdict{Party::job, {kInvalidDockerImage, 0, words}};
    case StartStep::inside_container: return Verdict{Party::job, no_process};
    default: return std::nullopt;
  }
}

Verdict blame_for_lost_sandbox(const Circumstances& at) {
  return blame_node({fmt::format("the sandbox {} has disappeared", at.sandbox), ENOENT});
}

}  // namespace

Hold Verdict::sentence(bool suspect) const {
  if (party == Party::job || (party == Party::site && suspect)) return hold;
  if (party != Party::node || !suspect) return {.reason = hold.reason};
  return {hold.code, hold.subcode,
          hold.reason + ". This happened to this job again and again, on a node that passes its own test"};
}

Verdict blame_for_plan(const Error& why) {
  if (why.code == kNoImage) return {Party::site, {hold_code::kFailedToCreateProcess, ENOENT, why.message}};
  if (why.code == ENOTSUP) return {Party::node, {hold_code::kFailedToCreateProcess, ENOTSUP, why.message}};
  return {Party::job,
          {hold_code::kFailedToCreateProcess, why.code == E2BIG ? E2BIG : EINVAL,
           "Cannot start the job: " + why.message}};
}

Verdict blame_node(const Error& why) {
  return {Party::node, {hold_code::kFailedToCreateProcess, why.code, why.message}};
}

Verdict blame_for_start(const guard::JobStatus& status, const guard::JobSpec* spec, const Circumstances& at) {
  if (spec != nullptr && at.sandbox_is_gone) return blame_for_lost_sandbox(at);
  if (std::optional<Verdict> verdict = blame_for_container(status)) return *std::move(verdict);
  return {party_for_start(status, at), hold_for_start(status, spec)};
}

std::optional<Verdict> blame_for_exit(const guard::JobStatus& status, const slots::Resources& slot,
                                      const Circumstances& at) {
  const auto held = [&](int subcode, std::string reason) {
    return Verdict{Party::job, {node::hold_code_of(status.overrun), subcode, std::move(reason)}};
  };
  switch (status.overrun) {
    case guard::Overrun::memory:
      return held(kOutOfMemorySubcode,
                  fmt::format("The job went over its memory limit of {} MB, with a peak of {} MB. Submit it "
                              "with a higher request_memory.",
                              slot.memory_mib, node::units_of(status.usage.peak_memory_bytes, kMiB)));
    case guard::Overrun::processes:
      return held(0, "The job went over this node's limit of processes and threads per job.");
    case guard::Overrun::open_files:
      return held(0, "The job held over a quarter of the open files that this node's kernel allows.");
    case guard::Overrun::disk:
      return held(
          hold_code::kOutOfDiskSubcode,
          fmt::format("The job went over its disk limit of {}, and had used {}. Submit it with a higher "
                      "request_disk.",
                      format_size(slot.disk_kib * kKiB), format_size(status.usage.disk_bytes)));
    case guard::Overrun::threads:
      return held(0, "The job " + guard::oversubscription_advice(status.usage, static_cast<int>(slot.cpus)));
    case guard::Overrun::shortage:
      // Without a hard limit, a job that fits no node would otherwise come back for ever.
      if (status.usage.peak_memory_bytes > slot.memory_mib * kMiB) {
        return Verdict{
            Party::node,
            {node::hold_code_of(status.overrun), kOutOfMemorySubcode,
             fmt::format(
                 "The node ran short of memory while the job used more than its request_memory of {} MB",
                 slot.memory_mib)}};
      }
      return Verdict{
          Party::node,
          {node::kHeldOutOfResources, 0, "the kernel killed the job because the node was short of memory"},
          kShortageTolerance};
    case guard::Overrun::lost_writes:
      return blame_node({"the node's disk has failed to store the job's files", EIO});
    case guard::Overrun::none: break;
  }
  return at.sandbox_is_gone ? std::optional(blame_for_lost_sandbox(at)) : std::nullopt;
}

Verdict blame_for_input(const WorkerReport& report, const Circumstances& at) {
  if (at.sandbox_is_gone) return blame_for_lost_sandbox(at);
  const Hold& failure = report.failure;
  // A job's own plugin can kill the worker. Suspects puts an end to that.
  if (report.outcome == TaskOutcome::node_fault || report.is_missing)
    return {Party::node, {hold_code::kSenderFailed, failure.subcode, failure.reason}};
  return {report.outcome == TaskOutcome::hold && failure.code != 0 ? Party::job : Party::circumstance,
          failure};
}

std::optional<Verdict> blame_for_output(const WorkerReport& report, bool lease_is_over,
                                        const Circumstances& at) {
  if (at.sandbox_is_gone) return blame_for_lost_sandbox(at);
  const Hold& failure = report.failure;
  if (report.outcome == TaskOutcome::hold)
    return Verdict{failure.code != 0 ? Party::job : Party::circumstance, failure};
  if (!lease_is_over) return std::nullopt;
  return Verdict{Party::node, {hold_code::kReceiverFailed, failure.subcode, failure.reason}};
}

Verdict blame_for_lost_supervisor() {
  return {.hold = {.reason = "the job's supervisor on the execute node has died"}};
}

void Suspects::note_trouble(const std::string& job) {
  if (records_.size() >= kMostSuspects) acquit_all();
  ++records_.try_emplace(job, Record{0, successes_}).first->second.troubles;
  clusters_troubled_since_success_.insert(job.substr(0, job.rfind('.')));  // SCHEDD#CLUSTER.PROC#TIME
}

void Suspects::note_success() {
  ++successes_;
  clusters_troubled_since_success_.clear();
}

int Suspects::troubles_of(const std::string& job) const {
  const auto record = records_.find(job);
  return record != records_.end() ? record->second.troubles : 0;
}

bool Suspects::includes(const std::string& job, int tolerance) const {
  const auto record = records_.find(job);
  if (record == records_.end() || record->second.troubles < tolerance) return false;
  return successes_ > record->second.successes_before ||
         (clusters_troubled_since_success_.size() == 1 && record->second.troubles >= 3 * tolerance);
}

}  // namespace startd::job
