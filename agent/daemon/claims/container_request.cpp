#include "agent/daemon/claims/container_request.h"

namespace startd::daemon {

void add_container_needs(root::LaunchRequest& request, const job::JobPlan& plan, SlotTable& table) {
  request.disk = plan.disk;
  if (const std::optional<guard::ContainerSpec>& container = plan.spec.container) {
    request.container_view = container->view;
    request.uses_docker = container->runtime == guard::Runtime::docker;
  }
  request.promised_disk_bytes += table.unfilled_disk_kib(request.execute_folder) * kKiB;
}

}  // namespace startd::daemon
