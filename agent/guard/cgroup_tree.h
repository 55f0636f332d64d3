// Walks a cgroup and those below it. A job chooses their names, so no path is built from them.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace startd::guard {

// Appends the ids that `file`, such as cgroup.procs, lists in each group.
void collect_members(const std::string& folder, const char* file, std::vector<pid_t>& members);
// True if the group is gone; otherwise errno says why not.
bool remove_group_tree(const std::string& folder);

}  // namespace startd::guard
