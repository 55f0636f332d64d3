// Keeps a job that has no PID namespace from the other processes of its account.
#pragma once

namespace startd::root {

// For good, the caller and its descendants can trace and signal only each other, and follow no other
// process's links in /proc, such as cwd, root and fd. Setuid programs, mounts and namespaces keep working.
// Does nothing unless we may mount, and the kernel has the Landlock of Linux 6.12.
void fence_off_other_processes();

}  // namespace startd::root
