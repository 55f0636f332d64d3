#include "probes/base/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>

namespace startd {
namespace {

bool is_ready(int fd, short events) {
  pollfd request{fd, events, 0};
  return fd >= 0 && poll(&request, 1, 0) > 0;
}

}  // namespace

Fd Fd::copy_of(int fd) { return Fd(fcntl(fd, F_DUPFD_CLOEXEC, 0)); }

void Fd::reset(int fd) noexcept {
  const int saved = errno;
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
  errno = saved;
}

bool is_readable(int fd) { return is_ready(fd, POLLIN); }
bool is_writable(int fd) { return is_ready(fd, POLLOUT); }

}  // namespace startd
