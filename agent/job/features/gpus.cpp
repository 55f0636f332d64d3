// Tells a job which GPUs and other devices are its own. Its guard hides the other GPUs.
#include "slots/sizing/gpus.h"

#include "agent/job/features/feature.h"
#include "slots/sizing/job_environment.h"

namespace startd::job::features {
namespace {

Support probe_gpus(const FeatureHost& host) {
  return {[layout = host.node.layout](const JobFacts& facts, JobPlan& plan) -> Result<> {
    const slots::DeviceIds& devices = facts.allocation.devices;
    for (auto& [name, value] : slots::device_environment(layout->inventory, devices))
      plan.environment[name] = std::move(value);
    plan.gpu_nodes = slots::gpu_node_paths(layout->inventory, devices);
    // The site calls it CUDA1, and the driver does not say which that is.
    if (!devices.empty() && slots::gpus_behind(layout->inventory, devices).empty()) {
      for (const std::string& id : slots::ids_of(devices, slots::kGpus)) {
        const std::optional<std::int64_t> number = parse_integer(id.starts_with("CUDA") ? id.substr(4) : id);
        if (number) plan.gpu_nodes.push_back(fmt::format("/dev/nvidia{}", *number));
      }
    }
    return {};
  }};
}

}  // namespace

Feature gpus() { return {"GPUs", probe_gpus}; }

}  // namespace startd::job::features
