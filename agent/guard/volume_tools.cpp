#include "agent/guard/volume_tools.h"

#include <unistd.h>

#include "probes/base/result.h"

namespace startd::guard {

std::string find_mkfs() {
  return access("/sbin/mkfs.ext4", X_OK) == 0 ? "/sbin/mkfs.ext4" : "/usr/sbin/mkfs.ext4";
}

std::string why_no_volumes(bool encrypted) {
  if (access(kLoopControl, F_OK) != 0) return fmt::format("there is no {}", kLoopControl);
  if (access(find_mkfs().c_str(), X_OK) != 0) return "there is no mkfs.ext4; install e2fsprogs";
  if (encrypted && access("/sys/fs/ext4/features/encryption", F_OK) != 0)
    return "the kernel has not loaded ext4, or cannot encrypt it";
  return "";
}

}  // namespace startd::guard
