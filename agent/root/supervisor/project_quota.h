// Holds a folder to a size by a project quota of its file system.
//
// Its project id is the lowest of ours that no file has, so nothing needs to be stored.
#pragma once

#include "agent/guard/disk_terms.h"
#include "probes/base/result.h"

namespace startd::root {

// For an empty folder. False if its file system enforces no such quotas, or if the site has one on it.
Result<bool> impose_project_quota(int folder, const guard::Room& cap);
Result<guard::Room> project_use(int folder);
// XFS allocates ahead of a growing file, and counts that as used. This takes it back.
void trim_project(int folder);
// Does nothing to a folder without one of ours.
void lift_project_quota(int folder);

}  // namespace startd::root
