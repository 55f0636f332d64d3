// Self-checkpointing: running/course.h restarts the job, and a worker sends its files.
#include "agent/job/features/feature.h"

namespace startd::job::features {
namespace {

Support probe_checkpoints(const FeatureHost& /*host*/) {
  Support support{[](const JobFacts& facts, JobPlan& plan) -> Result<> {
    if (facts.job.boolean("WantFTOnCheckpoint").value_or(false)) plan.spec.append = true;
    return {};
  }};
  support.attributes.set("HasSelfCheckpointTransfers", true);
  return support;
}

}  // namespace

Feature checkpoints() { return {"self-checkpointing", probe_checkpoints}; }

}  // namespace startd::job::features
