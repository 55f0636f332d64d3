// Where the helper of an ssh session keeps its files, if the job is in a container.
//
// sshd runs outside the container, and does what its files say. So they must not lie in the sandbox.
#pragma once

#include "agent/guard/guest.h"
#include "agent/root/supervisor/sandbox.h"

namespace startd::root {

// Of the folder beside the sandbox.
std::string lodges_name(const std::string& sandbox_name);

// In the helper, before it gives up root. With mounts, no other process has what is in that folder.
Result<guard::Lodge> enter_lodge(const Sandbox& sandbox, const Account& account, bool has_mounts, pid_t job);
// And afterwards.
Result<> furnish_lodge(guard::Lodge& lodge);

}  // namespace startd::root
