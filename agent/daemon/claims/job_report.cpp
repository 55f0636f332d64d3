#include "agent/daemon/claims/job_report.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>

#include "agent/node/job_outcome.h"

namespace startd::daemon {
namespace {

using node::thousandths;
using node::units_of;

constexpr int kOutOfMemorySubcode = 102;

std::optional<job::StartStep> step_of_job(guard::StartStep step) {
  switch (step) {
    case guard::StartStep::working_folder: return job::StartStep::working_folder;
    case guard::StartStep::input: return job::StartStep::input;
    case guard::StartStep::output: return job::StartStep::output;
    case guard::StartStep::error_output: return job::StartStep::error;
    case guard::StartStep::exec: return job::StartStep::exec;
    default: return std::nullopt;
  }
}

}  // namespace

std::string job_id_of(const classad::Ad& job) {
  return fmt::format("{}.{}", job.integer("ClusterId").value_or(0), job.integer("ProcId").value_or(0));
}

classad::Ad assigned_attributes(const slots::SlotManager& manager, const slots::Allocation& slot) {
  classad::Ad ad;
  ad.set("AssignedCpuList", slot.cpus.to_string());
  if (const CpuSet nodes = manager.numa_nodes_of(slot.cpus); !nodes.empty())
    ad.set("AssignedNumaNodes", nodes.to_string());
  for (const auto& [resource, ids] : slot.devices) {
    if (!ids.empty()) ad.set("Assigned" + resource, join(ids, ","));
  }
  ad.set("CpusProvisioned", slot.resources.cpus);
  ad.set("MemoryProvisioned", slot.resources.memory_mib);
  ad.set("DiskProvisioned", slot.resources.disk_kib);
  for (const auto& [resource, amount] : slot.resources.custom) {
    if (amount <= 0) continue;
    const auto whole = static_cast<std::int64_t>(amount);
    const bool is_whole = static_cast<double>(whole) == amount;
    ad.set(resource + "Provisioned", is_whole ? classad::Value(whole) : classad::Value(amount));
  }
  return ad;
}

classad::Ad usage_attributes(const guard::JobStatus& status) {
  const guard::Usage& usage = status.usage;
  classad::Ad ad = node::use_of_slot(status);
  ad.set("ImageSize", units_of(usage.peak_memory_bytes, kKiB));
  ad.set("NumPids", usage.processes);
  if (usage.disk_files > 0) {
    ad.set("DiskUsage", units_of(usage.disk_bytes, kKiB));
    ad.set("ScratchDirFileCount", usage.disk_files);
  }
  return ad;
}

classad::Ad shadow_update(const guard::JobStatus& status) {
  classad::Ad ad = usage_attributes(status);
  node::add_cpu_times(ad, status.usage);
  ad.set("JobPid", status.pid);
  if (status.phase != guard::Phase::exited) {
    ad.set("JobState", status.phase == guard::Phase::suspended ? "Suspended" : "Running");
    return ad;
  }
  ad.set("JobState", "Exited");
  ad.set("JobDuration", thousandths(status.usage.wall_seconds));
  const bool by_signal = WIFSIGNALED(status.wait_status);
  ad.set("ExitBySignal", by_signal);
  if (by_signal) {
    ad.set("ExitSignal", WTERMSIG(status.wait_status));
    ad.set("ExitReason", fmt::format("died on signal {}", WTERMSIG(status.wait_status)));
  } else {
    ad.set("ExitCode", WEXITSTATUS(status.wait_status));
  }
  return ad;
}

classad::Ad history_entry(const classad::Ad& slot, const guard::JobStatus& status, const classad::Ad& job) {
  classad::Ad entry = shadow_update(status);
  for (const char* name : {"JobState", "JobPid", "NumPids", "ImageSize"}) entry.erase(name);
  for (const char* name :
       {"Name", "JobId", "GlobalJobId", "RemoteUser", "Cpus", "Memory", "AssignedCpuList", "AssignedGPUs"}) {
    if (const classad::Value value = slot.evaluate(name); !value.is_undefined()) entry.set(name, value);
  }
  constexpr std::size_t kLongestCommand = 1024;
  entry.set("Cmd", job.string("Cmd").value_or("").substr(0, kLongestCommand));
  entry.set("JobStartDate", static_cast<std::int64_t>(status.start_time));
  entry.set("CompletionDate", static_cast<std::int64_t>(status.start_time + status.usage.wall_seconds));
  if (const double cpus = slot.real("Cpus").value_or(0); cpus > 0) {
    entry.set("CpuEfficiency", thousandths(status.usage.cpus / cpus));
  }
  return entry;
}

double load_of(const guard::JobStatus& status) {
  if (status.phase != guard::Phase::running) return 0;
  // The load average counts threads that wait for a CPU too.
  const guard::Usage& usage = status.usage;
  return usage.recent_cpus * (usage.cpus > 0 ? std::max(1.0, usage.threads / usage.cpus) : 1);
}

std::optional<job::Hold> hold_for_overrun(const guard::JobStatus& status, const slots::Resources& slot) {
  const int code = node::hold_code_of(status.overrun);
  switch (status.overrun) {
    case guard::Overrun::none: break;
    case guard::Overrun::memory:
      return job::Hold{
          code, kOutOfMemorySubcode,
          fmt::format("The job went over its memory limit of {} MB, with a peak of {} MB. Submit it "
                      "with a higher request_memory.",
                      slot.memory_mib, units_of(status.usage.peak_memory_bytes, kMiB))};
    case guard::Overrun::processes:
      return job::Hold{code, 0, "The job went over this node's limit of processes and threads per job."};
    case guard::Overrun::threads:
      return job::Hold{
          code, 0, "The job " + guard::oversubscription_advice(status.usage, static_cast<int>(slot.cpus))};
  }
  return std::nullopt;
}

std::optional<job::Hold> hold_for_start_failure(const guard::JobStatus& status,
                                                const job::JobCommand* command) {
  const int code = status.failure.code;
  if (code == ENOSPC || code == EAGAIN || code == ENOMEM || code == EMFILE || code == ENFILE)
    return std::nullopt;
  const std::optional<job::StartStep> step = step_of_job(status.failed_step);
  if (step && command != nullptr) return job::start_failure(*command, *step, code);
  if (step || status.failed_step == guard::StartStep::account) {
    return job::Hold{job::hold_code::kFailedToCreateProcess, code, status.failure.message};
  }
  return std::nullopt;
}

std::optional<std::string> fault_of_sandbox(const std::string& sandbox) {
  struct stat info {};
  if (stat(sandbox.c_str(), &info) == 0 || errno != ENOENT) return std::nullopt;
  return fmt::format("the sandbox {} has disappeared", sandbox);
}

job::Hold hold_by_policy(std::string reason, int subcode) {
  return {node::kHeldByPolicy, subcode, std::move(reason)};
}

}  // namespace startd::daemon
