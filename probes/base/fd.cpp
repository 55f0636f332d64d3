#include "probes/base/fd.h"

#include <unistd.h>

#include <cerrno>

namespace startd {

void Fd::reset(int fd) noexcept {
  const int saved = errno;
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
  errno = saved;
}

}  // namespace startd
