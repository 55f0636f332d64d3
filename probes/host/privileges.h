// What this process may do. Code asks here, since user id 0 alone says little in a container or a pilot.
// Whether jobs can outlive it may change while it runs: see enclosure.h.
#pragma once

#include <sys/types.h>

#include <string_view>

namespace startd {

struct Privileges {
  uid_t uid = 0;  // effective
  gid_t gid = 0;
  // Root, with other users to become. It also owns the machine's folders.
  bool switches_users = false;
  bool mounts = false;         // in a namespace of its own, without a user namespace
  bool makes_cgroups = false;  // that a job cannot leave
};

// Probed once, and again after a change of user.
const Privileges& privileges();

// `uid_map` is the text of /proc/self/uid_map, or empty if the kernel has none.
Privileges privileges_of(uid_t uid, gid_t gid, std::string_view uid_map, bool has_sys_admin,
                         bool can_write_cgroups);

}  // namespace startd
