// The site's restrictions that the agent cannot apply, such as NAMED_CHROOT: slots/settings/restrictions.h.
#include "agent/job/features/feature.h"

namespace startd::job::features {
namespace {

Support probe_site_restrictions(const FeatureHost& host) {
  std::vector<classad::Expr> exemptions;
  for (const config::UnmetRestriction& unmet : host.node.settings.jobs.unmet)
    exemptions.push_back(unmet.exempts);
  if (exemptions.empty()) return {};
  return {.is_missing = true, .not_needed = classad::Expr::all_of(exemptions).to_string()};
}

}  // namespace

Feature site_restrictions() {
  return {"a restriction that its configuration puts on this job", probe_site_restrictions};
}

}  // namespace startd::job::features
