#include "agent/daemon/claims/job_report.h"

#include <sys/wait.h>

#include <algorithm>

#include "agent/daemon/clock.h"
#include "agent/node/job_outcome.h"

namespace startd::daemon {
namespace {

using node::thousandths;
using node::units_of;

void add_exit(classad::Ad& ad, int wait_status) {
  const bool by_signal = WIFSIGNALED(wait_status);
  ad.set("ExitBySignal", by_signal);
  ad.set(by_signal ? "ExitSignal" : "ExitCode", by_signal ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
}

void add_ending(classad::Ad& entry, const job::Ending& ending, const std::string& ordered_by) {
  entry.set("Outcome", to_string(ending.outcome));
  if (!ending.cause.empty()) entry.set("Cause", ending.cause);
  if (!ending.reason.empty()) entry.set("Reason", ending.reason);
  if (!ending.by.empty())
    entry.set("EndedBy", ending.by == job::kByAdministrator && !ordered_by.empty() ? ordered_by : ending.by);
  if (!ending.codes) return;
  entry.set("HoldReasonCode", ending.codes->code);
  entry.set("HoldReasonSubCode", ending.codes->subcode);
}

// Programs that read the history count on these in every entry.
classad::Ad figures_of_no_run() {
  guard::JobStatus nothing;
  nothing.phase = guard::Phase::exited;
  classad::Ad ad = shadow_update(nothing);
  ad.set("NeverStarted", true);
  ad.set("ExitCode", -1);
  ad.set("CpuEfficiency", 0.0);
  const policy::Seconds time = now().wall;
  for (const char* name : {"JobStartDate", "CompletionDate"}) ad.set(name, time);
  return ad;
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
  for (const auto& [service, port] : status.host_ports) ad.set(service + "_HostPort", port);
  if (status.phase != guard::Phase::exited) {
    ad.set("JobState", status.phase == guard::Phase::suspended ? "Suspended" : "Running");
    return ad;
  }
  ad.set("JobState", "Exited");
  ad.set("JobDuration", thousandths(status.usage.wall_seconds));
  add_exit(ad, status.wait_status);
  if (WIFSIGNALED(status.wait_status))
    ad.set("ExitReason", fmt::format("died on signal {}", WTERMSIG(status.wait_status)));
  return ad;
}

classad::Ad present_use(const guard::JobStatus& status) {
  classad::Ad ad;
  ad.set("JobPid", status.pid);
  ad.set("CurrentCpusUsage", thousandths(status.usage.recent_cpus));
  ad.set("CurrentMemoryUsage", units_of(status.usage.memory_bytes, kMiB));
  return ad;
}

classad::Ad history_entry(const Slot& slot, const classad::Ad& slot_ad, const guard::JobStatus* status,
                          const classad::Ad& job, const job::Ending& ending) {
  classad::Ad entry = status != nullptr ? shadow_update(*status) : figures_of_no_run();
  for (const char* name : {"JobState", "JobPid", "NumPids", "ImageSize"}) entry.erase(name);
  for (const char* name :
       {"Name", "JobId", "GlobalJobId", "RemoteUser", "Cpus", "Memory", "AssignedCpuList", "AssignedGPUs"}) {
    if (const classad::Value value = slot_ad.evaluate(name); !value.is_undefined()) entry.set(name, value);
  }
  constexpr std::size_t kLongestCommand = 1024;
  entry.set("Cmd", job.string("Cmd").value_or("").substr(0, kLongestCommand));
  if (const auto submitted = job.integer("QDate")) entry.set("QDate", *submitted);
  add_ending(entry, ending, slot.ordered_by);
  slot.cpu_story.describe(entry);
  if (status == nullptr) return entry;
  entry.set("JobStartDate", static_cast<std::int64_t>(status->start_time));
  entry.set("CompletionDate", static_cast<std::int64_t>(status->start_time + status->usage.wall_seconds));
  if (const double cpus = slot_ad.real("Cpus").value_or(0); cpus > 0) {
    entry.set("CpuEfficiency", thousandths(status->usage.cpus / cpus));
  }
  return entry;
}

double load_of(const guard::JobStatus& status) {
  if (status.phase != guard::Phase::running) return 0;
  // The load average counts threads that wait for a CPU too.
  const guard::Usage& usage = status.usage;
  return usage.recent_cpus * (usage.cpus > 0 ? std::max(1.0, usage.threads / usage.cpus) : 1);
}

classad::Ad ticket_of_execution(const guard::JobStatus& status) {
  classad::Ad ticket;
  ticket.set("Who", "itself");
  ticket.set("How", "OF_ITS_OWN_ACCORD");
  ticket.set("HowCode", 0);
  ticket.set("When", static_cast<std::int64_t>(status.exit_time));
  add_exit(ticket, status.wait_status);
  return ticket;
}

classad::Ad resumption_update() {
  classad::Ad update;
  update.set("JobState", "Running");
  return update;
}

classad::Ad attributes_for_execute_event(const classad::Ad& slot, const classad::Ad& job) {
  std::vector<std::string> names = split(job.string("UserLogExecuteEventAttrs").value_or(""));
  names.emplace_back("MachineResources");
  for (const std::string& resource : split(slot.string("MachineResources").value_or("")))
    names.insert(names.end(), {resource, "Available" + resource});
  classad::Ad ad;
  for (const std::string& name : names) {
    const classad::Expr* value = slot.find(name);
    if (value == nullptr) continue;
    ad.set(name, *value);
    for (const classad::Reference& reference : value->references()) {
      if (const classad::Expr* named = slot.find(reference.name)) ad.set(reference.name, *named);
    }
  }
  return ad;
}

job::Hold hold_by_policy(std::string reason, int subcode) {
  return {node::kHeldByPolicy, subcode, std::move(reason)};
}

}  // namespace startd::daemon
