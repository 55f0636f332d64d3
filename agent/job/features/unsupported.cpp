// What HTCondor's startd can do for a job and this agent cannot. Building one moves it to a file of its own.
#include <vector>

#include "agent/job/features/feature.h"

namespace startd::job::features {

std::vector<Feature> unsupported() {
  return {
      {.name = "universes other than vanilla",
       .not_needed = "(TARGET.JobUniverse ?: 5) == 5 && TARGET.WantParallelScheduling =!= true"},
  };
}

}  // namespace startd::job::features
