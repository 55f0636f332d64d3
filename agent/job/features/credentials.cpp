// X.509 proxies and OAuth tokens. The daemon's JobCredentials fetches and renews them.
#include "agent/job/credential_names.h"
#include "agent/job/features/feature.h"
#include "agent/node/credential_settings.h"

namespace startd::job::features {
namespace {

Support probe_credentials(const FeatureHost& /*host*/) {
  return {[](const JobFacts& facts, JobPlan& plan) -> Result<> {
    // With `getenv`, the job's own name paths on the access point.
    for (auto& [name, value] : CredentialNames::of(facts.job).variables(facts.site.sandbox))
      plan.environment[name] = std::move(value);
    return {};
  }};
}

}  // namespace

Feature credentials() { return {"credentials", probe_credentials, node::credential_knobs()}; }

}  // namespace startd::job::features
