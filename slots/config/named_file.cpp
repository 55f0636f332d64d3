#include "slots/config/named_file.h"

#include <filesystem>

#include "probes/base/files.h"
#include "slots/config/limits.h"

namespace startd::config {

Result<std::string> read_named_file(const std::string& path) {
  std::error_code absent;
  if (std::filesystem::is_other(path, absent) && std::filesystem::canonical(path, absent) != "/dev/null")
    return fail("{} is a pipe, a socket or a device, not a file", path);
  return read_file(path, kMaxSourceBytes);
}

}  // namespace startd::config
