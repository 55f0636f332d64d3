#include "agent/local/run_report.h"

#include <sys/wait.h>

#include <csignal>

#include "agent/node/job_guard.h"
#include "agent/node/job_outcome.h"

namespace startd::local {
namespace {

constexpr int kStatusCannotExecute = 126;
constexpr int kStatusNotFound = 127;
constexpr int kStatusSignalBase = 128;
// HTCondor's numbers for JobStatus and HoldReasonCode.
constexpr int kJobCompleted = 4;
constexpr int kJobHeld = 5;
constexpr int kHoldCannotStart = 6;

void add_ending(classad::Ad& ad, const guard::JobStatus& status, const guard::Guard& guard) {
  const bool failed = status.phase == guard::Phase::failed;
  const bool held = failed || status.overrun != guard::Overrun::none;
  const bool signalled = !failed && (held || WIFSIGNALED(status.wait_status));
  ad.set("JobStatus", held ? kJobHeld : kJobCompleted);
  ad.set("ExitBySignal", signalled);
  ad.set(signalled ? "ExitSignal" : "ExitCode", shell_status(status) - (signalled ? kStatusSignalBase : 0));
  if (!held) return;
  ad.set("HoldReason", failed ? status.failure.message : guard_verdict(status, guard));
  if (failed) ad.set("HoldReasonSubCode", status.failure.code);
  ad.set("HoldReasonCode", failed ? kHoldCannotStart : node::hold_code_of(status.overrun));
}

}  // namespace

std::string guard_verdict(const guard::JobStatus& status, const guard::Guard& guard) {
  const std::string advice = guard::oversubscription_advice(status.usage, guard.cpu_count);
  switch (status.overrun) {
    case guard::Overrun::memory:
      return fmt::format("the job was ended for going over its memory limit of {}; its peak was {}",
                         format_size(guard.memory_limit_bytes), format_size(status.usage.peak_memory_bytes));
    case guard::Overrun::processes:
      if (guard.task_table > 0)
        return "the job was ended for going over this node's limit of processes and threads";
      return fmt::format("the job was ended for going over its limit of {} processes and threads",
                         guard.process_limit);
    case guard::Overrun::threads: return "the job was ended because it " + advice;
    case guard::Overrun::shortage: return "the kernel killed the job because the machine was short of memory";
    case guard::Overrun::open_files:
      return fmt::format("the job was ended for holding over {} open files", guard.open_file_limit);
    case guard::Overrun::disk:  // it has no sandbox
    case guard::Overrun::lost_writes:
    case guard::Overrun::none: break;
  }
  return status.oversubscribed ? "the job " + advice : "";
}

int shell_status(const guard::JobStatus& status) {
  if (status.phase == guard::Phase::failed)
    return status.failure.code == ENOENT ? kStatusNotFound : kStatusCannotExecute;
  // The kernel may have killed a child first, after which a script can exit with anything.
  if (status.overrun != guard::Overrun::none) return kStatusSignalBase + SIGKILL;
  return WIFSIGNALED(status.wait_status) ? kStatusSignalBase + WTERMSIG(status.wait_status)
                                         : WEXITSTATUS(status.wait_status);
}

classad::Ad final_job_ad(const RunRequest& request, const SlotGrant& grant, const LocalOutcome& outcome) {
  const guard::JobStatus& status = outcome.status;
  classad::Ad ad = local_job_ad(request);
  ad.set("RemoteHost", grant.slot_name);
  ad.set("CpusProvisioned", grant.guard.cpu_count);
  ad.set("AssignedCpuList", outcome.cpus.own.to_string());
  ad.set("AssignedNumaNodes", grant.numa_nodes.to_string());
  if (!grant.gpus.empty()) ad.set("AssignedGPUs", join(grant.gpus, ","));
  ad.set("CpuEnforcement", guard::to_string(status.enforcement));
  ad.set("JobStartDate", static_cast<std::int64_t>(status.start_time));
  ad.set("CompletionDate", static_cast<std::int64_t>(status.exit_time));
  ad.set("RemoteWallClockTime", node::thousandths(status.usage.wall_seconds));
  ad.update(node::use_of_slot(status));
  ad.update(outcome.use.attributes());
  node::add_cpu_times(ad, status.usage);
  add_ending(ad, status, grant.guard);
  return ad;
}

}  // namespace startd::local
