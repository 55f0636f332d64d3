// deferral_time and cron_*: running/course.h says when the job starts.
#include "agent/job/features/feature.h"

namespace startd::job::features {
namespace {

Support probe_deferral(const FeatureHost& /*host*/) {
  Support support;
  support.attributes.set("HasJobDeferral", true);
  return support;
}

}  // namespace

Feature deferral() { return {"deferred starts", probe_deferral}; }

}  // namespace startd::job::features
