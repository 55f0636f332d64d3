// What HTCondor's startd can do for a job and this agent cannot. Building one moves it to a file of its own.
#include <vector>

#include "agent/job/features/feature.h"

namespace startd::job::features {

// Beside each attribute of free text, condor_submit sets a plainer one or asks for a Has... attribute. That
// one keeps such jobs in autoclusters of their own, so that they hold up no other job.
std::vector<Feature> unsupported() {
  return {
      {.name = "universes other than vanilla",
       .not_needed = "(TARGET.JobUniverse ?: 5) == 5 && TARGET.WantParallelScheduling =!= true"},
      {.name = "credentials",
       .not_needed = R"ad(TARGET.SendCredential =!= true && (TARGET.OAuthServicesNeeded ?: "") =?= "" && )ad"
                     R"ad(TARGET.x509userproxysubject =?= undefined && )ad"
                     R"ad((eval("TARGET.x509userproxy") ?: "") =?= "")ad"},
  };
}

}  // namespace startd::job::features
