#include "probes/base/random_name.h"

#include <fmt/format.h>
#include <sys/random.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>

namespace startd {

// So few bytes always come whole. Only the wait for entropy, early in a boot, can be interrupted.
std::string random_name() {
  std::uint64_t number = 0;
  while (getrandom(&number, sizeof number, 0) < 0) {
    if (errno != EINTR) std::abort();
  }
  return fmt::format("{:016x}", number);
}

}  // namespace startd
