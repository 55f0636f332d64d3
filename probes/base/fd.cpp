#include "probes/base/fd.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

namespace startd {

Fd Fd::copy_of(int fd) { return Fd(fcntl(fd, F_DUPFD_CLOEXEC, 0)); }

void Fd::reset(int fd) noexcept {
  const int saved = errno;
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
  errno = saved;
}

}  // namespace startd
