// Tells a job which GPUs and other devices are its own, and hides the rest from CUDA.
#include "agent/job/features/feature.h"
#include "slots/sizing/job_environment.h"

namespace startd::job::features {
namespace {

Support probe_gpus(const FeatureHost& host) {
  return {[layout = host.node.layout](const JobFacts& facts, JobPlan& plan) -> Result<> {
    for (auto& [name, value] : slots::device_environment(layout->inventory, facts.allocation.devices))
      plan.environment[name] = std::move(value);
    return {};
  }};
}

}  // namespace

Feature gpus() { return {"GPUs", probe_gpus}; }

}  // namespace startd::job::features
