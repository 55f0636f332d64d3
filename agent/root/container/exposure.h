// Whether a job in a container could get out of it by way of an ssh session, whose sshd runs outside.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string_view>

#include "agent/root/supervisor/sandbox.h"

namespace startd::root {

// Fails if it could. `job` has not run yet, since it can hide all this in namespaces of its own making.
Result<> check_room_for_logins(pid_t job, const Sandbox& sandbox, bool has_mounts);

// Whether one of `their_mounts` has `folder` in it, which lies on the mount of that id among `our_mounts`.
// Both are texts of /proc/PID/mountinfo. Also true if that mount is not to be found.
bool mounts_cover(std::string_view their_mounts, std::string_view our_mounts, std::int64_t mount_id,
                  std::string_view folder);

}  // namespace startd::root
