// One sendmsg() or recvmsg() on a Unix socket, with open descriptors. Both return as those calls do.
#pragma once

#include <sys/types.h>

#include <span>
#include <vector>

#include "probes/base/fd.h"

namespace startd {

inline constexpr std::size_t kMostPassedDescriptors = 128;

ssize_t send_with_descriptors(int socket, const void* bytes, std::size_t size, std::span<const int> fds,
                              int flags);
// Appends to `fds`. Fails with EMFILE, having taken the bytes, if some were lost.
ssize_t receive_with_descriptors(int socket, void* bytes, std::size_t size, std::vector<Fd>& fds, int flags);

}  // namespace startd
