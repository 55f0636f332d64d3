#include "probes/host/privileges.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <optional>

#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd {
namespace {

bool has_sys_admin_capability() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 && (sets[0].effective & (1U << CAP_SYS_ADMIN)) != 0;
}

// Containers mostly have them read-only, or not at all.
bool has_writable_cgroups() {
  if (access("/sys/fs/cgroup/cgroup.procs", W_OK) == 0 || access("/sys/fs/cgroup/cpuset/tasks", W_OK) == 0)
    return true;
  const std::string mounts = read_file("/proc/self/mounts").value_or("");
  return mounts.find(" cgroup2 rw") != std::string::npos || mounts.find(" cgroup rw") != std::string::npos;
}

}  // namespace

Privileges privileges_of(uid_t uid, gid_t gid, std::string_view uid_map, bool has_sys_admin,
                         bool can_write_cgroups) {
  // As after `unshare --map-root-user` or `apptainer --fakeroot`: an ordinary user who is called root.
  const std::vector<std::string> words = split(uid_map);
  const bool is_alone = words.size() == 3 && words[2] == "1";
  const bool is_root = uid == 0 && !is_alone;
  return {.uid = uid,
          .gid = gid,
          .switches_users = is_root,
          .mounts = is_root && has_sys_admin,
          .makes_cgroups = is_root && can_write_cgroups};
}

const Privileges& privileges() {
  thread_local std::optional<Privileges> probed;
  if (const uid_t uid = geteuid(); !probed || probed->uid != uid) {
    probed = uid != 0 ? Privileges{uid, getegid()}
                      : privileges_of(uid, getegid(), read_file("/proc/self/uid_map").value_or(""),
                                      has_sys_admin_capability(), has_writable_cgroups());
  }
  return *probed;
}

}  // namespace startd
