// What condor_ssh_to_job -keygen-options may say.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"

namespace startd::job {

// Arguments for ssh-keygen. That runs on the node, where its other options load libraries and write files,
// so only a key's type and size get through.
Result<std::vector<std::string>> key_options(std::string_view wanted);

}  // namespace startd::job
