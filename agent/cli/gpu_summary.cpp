#include "agent/cli/gpu_summary.h"

#include "agent/cli/text_table.h"
#include "probes/base/text.h"

namespace startd::cli {

GpuSummary::GpuSummary(const std::vector<classad::Ad>& slots) {
  if (slots.empty()) return;
  offered = slots.front().integer("TotalGPUs").value_or(0);
  offline = std::ssize(split(slots.front().string("OfflineGPUs").value_or("")));
  offline_reason = slots.front().string("GPUsOfflineReason").value_or("");
  for (const classad::Ad& slot : slots) {
    const std::int64_t held = slot.contains("AssignedCpuList") ? slot.integer("GPUs").value_or(0) : 0;
    if (held == 0) continue;
    const std::optional<std::int64_t> mib = slot.integer("GPUsMemoryUsage");
    jobs.push_back({before_at(slot.string("Name").value_or("")), slot.string("RemoteUser").value_or(""), held,
                    slot.real("GPUsAverageUsage"), slot.integer("AssignedGPUsIdle"),
                    mib ? std::optional(*mib * kMiB) : std::nullopt, slot.real("GPUsEnergyUsage")});
  }
}

std::vector<std::string> GpuSummary::lines() const {
  if (offered + offline == 0) return {};
  GpuJob all;
  std::vector<std::string> idlers;
  for (const GpuJob& job : jobs) {
    all.held += job.held;
    if (job.used) all.used = all.used.value_or(0) + *job.used;
    if (job.peak_memory_bytes)
      all.peak_memory_bytes = all.peak_memory_bytes.value_or(0) + *job.peak_memory_bytes;
    if (job.joules) all.joules = all.joules.value_or(0) + *job.joules;
    if (job.idle > 0) idlers.push_back(job.slot);
  }
  std::vector<std::string> lines = {
      fmt::format("{} of {} claimed", all.held, count_of(offered + offline, "GPU"))};
  // A job may still hold one of those.
  if (offline > 0) lines[0] += fmt::format(", {} offline", offline);
  if (all.used) lines[0] += fmt::format("; {:.1f} in use", *all.used);
  if (all.peak_memory_bytes)
    lines[0] += fmt::format("; {} of GPU memory", format_size(*all.peak_memory_bytes));
  if (all.joules) lines[0] += fmt::format("; {:.1f} Wh so far", *all.joules / 3600);
  if (!idlers.empty())
    lines.push_back(
        fmt::format("! {} with an idle GPU: {}", count_of(std::ssize(idlers), "job"), join(idlers, ", ")));
  if (!offline_reason.empty()) lines.push_back("OFFLINE: " + offline_reason);
  return lines;
}

}  // namespace startd::cli
