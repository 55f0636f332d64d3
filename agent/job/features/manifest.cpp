// `manifest = true`: the job's environment goes back with its output. The worker adds the lists of files.
#include "agent/job/features/feature.h"
#include "agent/job/names.h"
#include "agent/job/transfer/manifest_folder.h"

namespace startd::job::features {
namespace {

Support probe_manifest(const FeatureHost& /*host*/) {
  return {[](const JobFacts& facts, JobPlan& plan) -> Result<> {
    if (const std::string folder = manifest_folder(facts.job); facts.site.transfers_files && !folder.empty())
      plan.spec.environment_file = join_path(join_path(facts.site.sandbox, folder), "environment");
    return {};
  }};
}

}  // namespace

Feature manifest() { return {"manifests", probe_manifest}; }

}  // namespace startd::job::features
