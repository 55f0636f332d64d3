#include "agent/daemon/claims/container_request.h"

#include <algorithm>

namespace startd::daemon {
namespace {

std::int64_t unfilled_kib(const Slot& slot, const slots::Allocation& allocation) {
  const classad::Ad& job = slot.tenant->job_ad();
  // Until a job runs, its DiskUsage is a guess at the input that is yet to come.
  const std::int64_t used = job.string("JobState") == "Running" ? job.integer("DiskUsage").value_or(0) : 0;
  const std::int64_t promised = promised_disk_kib(job, allocation);
  return promised - std::clamp<std::int64_t>(used, 0, promised);
}

}  // namespace

std::int64_t promised_disk_kib(const classad::Ad& job, const slots::Allocation& allocation) {
  const std::int64_t given = allocation.resources.disk_kib;
  return allocation.dynamic_id > 0
             ? given
             : std::clamp<std::int64_t>(job.integer("RequestDisk").value_or(0), 0, given);
}

void add_container_needs(root::LaunchRequest& request, const job::JobPlan& plan, SlotTable& table) {
  request.disk = plan.disk;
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
      request.promised_disk_bytes += unfilled_kib(slot->second, held) * kKiB;
  }
}

}  // namespace startd::daemon
