// Where the cgroups of jobs go.
//
// On v1 that is beneath our own group. On v2 a group with processes cannot hand controllers to children,
// so we ask systemd for a scope, or step into a leaf, or use the nearest ancestor that can.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "agent/guard/enforcement.h"

namespace startd::guard {

inline constexpr std::string_view kJobGroupPrefix = "startd-job-";
inline constexpr std::string_view kCeilingGroupPrefix = "startd-limits-";

struct CgroupBase {
  Enforcement kind = Enforcement::affinity;
  std::map<std::string, std::string> v1_folders;  // by controller; cpuset is among them
  std::string v2_folder;
  // The limits of the groups that we left to get there, by file name. Jobs stay under them. Those of a
  // systemd unit are not among them: its scope has them.
  std::map<std::string, std::string> ceilings;
  std::string left_group;  // jobs that come from the same one share its ceilings
  std::string scope_leaf;  // in a systemd scope: the group for our own processes
  std::string own_leaf;    // the group that we stepped into, to be undone
};

// The kernel's view of this process; tests supply their own.
struct CgroupHost {
  std::string mountinfo;
  std::string own_groups;  // as in /proc/self/cgroup
  bool has_systemd = false;

  // Without root this is empty: we could make no group that the job cannot leave.
  static CgroupHost current();
};

enum class CgroupRoute { direct, scope, leaf, named };

struct CgroupPlan {
  CgroupBase base;
  CgroupRoute route = CgroupRoute::direct;
  std::string mount;
  std::string own_group;  // its path below the mount
  std::string own_unit;   // on the way to a scope; its group is in base.v2_folder
};

// Changes nothing. `ours` are the processes that may be moved to a leaf.
CgroupPlan plan_cgroups(const CgroupHost& host, const CgroupOptions& options, const std::vector<pid_t>& ours);

// `anchor` goes into the systemd scope, if there is to be one, which lives while any process is in it. An
// anchor other than the caller joins the scope that earlier jobs of our unit are in, so that they share its
// limits.
Result<CgroupBase> establish_cgroups(const CgroupOptions& options, const std::vector<pid_t>& ours,
                                     pid_t anchor);

// Undoes the step into a leaf, unless jobs remain beside it.
void leave_own_leaf(const std::string& leaf);
// Hands on to the children of a v2 group those of its controllers that jobs use.
Result<> enable_controllers(const std::string& folder);

}  // namespace startd::guard
