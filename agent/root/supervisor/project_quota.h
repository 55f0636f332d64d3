// Holds a folder to a size by a project quota of its file system.
//
// Its project id is the lowest of ours that no file has. The job owns the folder, so the id is never read
// back from it.
#pragma once

#include "agent/guard/disk_terms.h"
#include "probes/base/result.h"

namespace startd::root {

// For an empty folder. Gives its project, or 0 if its file system enforces no such quotas, or if the site has
// one on it.
Result<std::uint32_t> impose_project_quota(int folder, const guard::Room& cap);
Result<guard::Room> project_use(int folder, std::uint32_t project);
// XFS allocates ahead of a growing file, and counts that as used. This takes it back.
void trim_project(int folder, std::uint32_t project);
// Does nothing to a project that is not one of ours.
void lift_project_quota(int folder, std::uint32_t project);

}  // namespace startd::root
