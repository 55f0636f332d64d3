// What `manifest = true` returns with a job's output: a folder with lists of the sandbox before ("in") and
// after ("out") the job, and its environment. Manifest, in manifest.h, is another thing.
#pragma once

#include <string>
#include <string_view>

#include "agent/job/transfer/sandbox.h"
#include "slots/classad/ad.h"

namespace startd::job {

// In the sandbox. Empty if the job asks for none.
std::string manifest_folder(const classad::Ad& job);

// Makes the folder, and in it the file `name` with a line for each entry of the sandbox.
Result<> list_sandbox(const Sandbox& sandbox, const std::string& folder, std::string_view name);

}  // namespace startd::job
