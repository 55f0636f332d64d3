// What a job can ask of HTCondor's starter, and runs here without. For the rest, see
// features/unsupported.cpp.
#pragma once

#include <string>
#include <vector>

#include "slots/classad/ad.h"

namespace startd::job {

// A sentence for each such attribute that the job sets.
std::vector<std::string> describe_ignored_attributes(const classad::Ad& job);

}  // namespace startd::job
