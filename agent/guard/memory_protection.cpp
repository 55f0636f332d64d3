#include "agent/guard/memory_protection.h"

#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "agent/guard/cgroup_base.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::guard {
namespace {

// On a group whose value we have raised: the value that we found, and ours.
constexpr const char* kProtectionAttribute = "trusted.startd.low.v1";

void protect_at_least(const std::string& group, std::int64_t bytes) {
  const std::int64_t present = protected_bytes(group);
  std::array<std::int64_t, 2> found_and_ours{};
  const bool is_ours =
      getxattr(group.c_str(), kProtectionAttribute, &found_and_ours, sizeof found_and_ours) > 0 &&
      found_and_ours[1] == present;
  found_and_ours = {is_ours ? found_and_ours[0] : present, bytes};
  const std::int64_t wanted = std::max(found_and_ours[0], bytes);
  if (wanted == present || !write_file_at(AT_FDCWD, group + "/memory.low", std::to_string(wanted))) return;
  if (wanted == found_and_ours[0]) {
    removexattr(group.c_str(), kProtectionAttribute);
  } else {
    setxattr(group.c_str(), kProtectionAttribute, &found_and_ours, sizeof found_and_ours, 0);
  }
}

}  // namespace

std::int64_t protected_bytes(const std::string& group) {
  const Result<std::string> text = read_file(group + "/memory.low");
  return text ? parse_integer(*text).value_or(INT64_MAX) : 0;
}

void pass_protection_up(const std::string& parent) {
  // Only root can open this file, so no job can hold the lock. Kernels before 5.14 lack it, and do without.
  const Result<Fd> lock = open_at(AT_FDCWD, parent + "/cgroup.kill", O_WRONLY);
  if (lock) flock(lock->get(), LOCK_EX);
  std::int64_t total = 0;
  for (const std::string& name : list_folder(parent).value_or({})) {
    if (!name.starts_with(kJobGroupPrefix)) continue;
    total += std::min(protected_bytes(fmt::format("{}/{}", parent, name)), INT64_MAX - total);
  }
  for (std::string group = parent; access((group + "/memory.low").c_str(), W_OK) == 0;
       group.resize(group.rfind('/')))
    protect_at_least(group, total);
}

}  // namespace startd::guard
