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
  slot.use.memory_used_mib = ad.integer("MemoryUsage");
  if (const auto start = ad.real("JobStart")) slot.seconds = static_cast<double>(std::time(nullptr)) - *start;
  return slot;
}

}  // namespace

void SlotUse::add(const SlotUse& other) {
  slots += other.slots;
  jobs += other.jobs;
  oversubscribed += other.oversubscribed;
  cpus += other.cpus;
  memory_mib += other.memory_mib;
  if (other.cpus_used) cpus_used = cpus_used.value_or(0) + *other.cpus_used;
  if (other.memory_used_mib) memory_used_mib = memory_used_mib.value_or(0) + *other.memory_used_mib;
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
