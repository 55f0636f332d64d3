#include "agent/cli/slot_summary.h"

#include <ctime>

#include "agent/cli/text_table.h"
#include "probes/base/text.h"

namespace startd::cli {
namespace {

SlotSummary summarize_slot(const classad::Ad& ad) {
  const auto text = [&](std::string_view name) { return ad.string(name).value_or(""); };
  SlotSummary slot{.name = before_at(text("Name")),
                   .state = text("State"),
                   .activity = text("Activity"),
                   .is_held = ad.contains("AssignedCpuList"),
                   .owner = text("RemoteUser"),
                   .job = ad.contains("IsLocalJob") ? "local" : text("JobId"),
                   .threads = ad.real("ThreadsUsage"),
                   .offered = CpuSet::parse(text("SlotCpuList")).value_or({})};
  slot.use = {.slots = 1,
              .jobs = slot.job.empty() ? 0 : 1,
              .oversubscribed = ad.boolean("Oversubscribed").value_or(false) ? 1 : 0,
              .cpus = ad.integer("Cpus").value_or(0),
              .memory_mib = ad.integer("Memory").value_or(0),
              .assigned = CpuSet::parse(text("AssignedCpuList")).value_or({})};
  if (slot.is_held) slot.gpus = split(text("AssignedGPUs"));
  if (slot.job.empty()) return slot;
  slot.command = text("Cmd");
  slot.use.cpus_used = ad.real("CpusUsage");
  slot.stage = text("JobStage");
  slot.pid = ad.integer("JobPid");
  slot.use.cpus_now = ad.real("CurrentCpusUsage");
  slot.use.memory_now_mib = ad.integer("CurrentMemoryUsage");
  if (const auto kib = ad.real("DiskUsage")) slot.use.disk_used_bytes = *kib * kKiB;
  slot.use.memory_used_mib = ad.integer("MemoryUsage");
  if (const auto start = ad.real("JobStart")) slot.seconds = static_cast<double>(std::time(nullptr)) - *start;
  return slot;
}

template <typename Number>
void add_known(std::optional<Number>& sum, const std::optional<Number>& more) {
  if (more) sum = sum.value_or(0) + *more;
}

}  // namespace

void SlotUse::add(const SlotUse& other) {
  slots += other.slots;
  jobs += other.jobs;
  oversubscribed += other.oversubscribed;
  cpus += other.cpus;
  memory_mib += other.memory_mib;
  add_known(cpus_used, other.cpus_used);
  add_known(cpus_now, other.cpus_now);
  add_known(memory_used_mib, other.memory_used_mib);
  add_known(memory_now_mib, other.memory_now_mib);
  add_known(disk_used_bytes, other.disk_used_bytes);
  assigned |= other.assigned;
}

std::vector<SlotSummary> summarize_slots(const std::vector<classad::Ad>& ads) {
  std::vector<SlotSummary> slots;
  slots.reserve(ads.size());
  for (const classad::Ad& ad : ads) slots.push_back(summarize_slot(ad));
  return slots;
}

SlotUse held_total(const std::vector<SlotSummary>& slots) {
  SlotUse total;
  for (const SlotSummary& slot : slots) {
    if (slot.is_held) total.add(slot.use);
  }
  return total;
}

}  // namespace startd::cli
