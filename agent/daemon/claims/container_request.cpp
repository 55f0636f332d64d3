#include "agent/daemon/claims/container_request.h"

#include <algorithm>

namespace startd::daemon {
namespace {

// A static slot has a share of the disk whatever its job wants, so only the request counts.
std::int64_t promised_kib(const Slot& slot, const slots::Allocation& allocation) {
  const classad::Ad& job = slot.tenant->job_ad();
  const std::int64_t given = allocation.resources.disk_kib;
  const std::int64_t wanted = allocation.dynamic_id > 0 ? given : job.integer("RequestDisk").value_or(0);
  // Until a job runs, its DiskUsage is a guess at the input that is yet to come.
  const std::int64_t used = job.string("JobState") == "Running" ? job.integer("DiskUsage").value_or(0) : 0;
  const std::int64_t promised = std::clamp<std::int64_t>(wanted, 0, given);
  return promised - std::clamp<std::int64_t>(used, 0, promised);
}

}  // namespace

void add_container_needs(root::LaunchRequest& request, const job::JobPlan& plan, SlotTable& table) {
  if (const std::optional<guard::ContainerSpec>& container = plan.spec.container) {
    request.container_view = container->view;
    request.uses_docker = container->runtime == guard::Runtime::docker;
  }
  const std::vector<slots::SlotSpec>& specs = table.manager().layout().slots;
  for (const slots::Allocation& held : table.manager().allocations()) {
    const auto slot = table.slots().find(held.name);
    const bool is_elsewhere = held.slot_id >= 1 && held.slot_id <= std::ssize(specs) &&
                              specs[held.slot_id - 1].settings.execute != request.execute_folder;
    if (!is_elsewhere && slot != table.slots().end() && slot->second.tenant &&
        !slot->second.tenant->is_local())
      request.promised_disk_bytes += promised_kib(slot->second, held) * kKiB;
  }
}

}  // namespace startd::daemon
