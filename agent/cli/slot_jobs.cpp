#include "agent/cli/slot_jobs.h"

#include "agent/cli/text_table.h"
#include "probes/base/text.h"

namespace startd::cli {

std::vector<MapJob> jobs_in(const std::vector<classad::Ad>& slots) {
  std::vector<MapJob> jobs;
  for (const classad::Ad& slot : slots) {
    const auto text = [&slot](std::string_view name) { return slot.string(name).value_or(""); };
    const CpuSet cpus = CpuSet::parse(text("AssignedCpuList")).value_or({});
    if (cpus.empty()) continue;
    const std::string what = slot.contains("JobId")        ? "job " + text("JobId")
                             : slot.contains("IsLocalJob") ? text("Cmd")
                                                           : "idle claim";
    jobs.push_back({before_at(text("Name")), fmt::format("{}: {}", before_at(text("RemoteUser")), what), cpus,
                    split(text("AssignedGPUs"))});
  }
  return jobs;
}

}  // namespace startd::cli
