#include "agent/guard/setuid_programs.h"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "probes/base/text.h"

namespace startd::guard {
namespace {

std::string find_in_path(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* path = std::getenv("PATH");
  for (const std::string& folder : split(fmt::format("{}:/usr/bin:/bin", path != nullptr ? path : ""), ":")) {
    if (std::string file = fmt::format("{}/{}", folder, name); access(file.c_str(), X_OK) == 0) return file;
  }
  return {};
}

// Singularity keeps its helper below its prefix, and so does Apptainer.
bool has_setuid_starter(const std::string& runtime) {
  const std::string program = find_in_path(runtime);
  const std::string folder = program.substr(0, program.rfind('/') + 1);
  return !program.empty() &&
         gains_privileges(fmt::format("{}../libexec/{}/bin/starter-suid", folder, runtime));
}

}  // namespace

bool gains_privileges(const std::string& name) {
  const std::string file = find_in_path(name);
  struct stat info {};
  return (stat(file.c_str(), &info) == 0 && (info.st_mode & (S_ISUID | S_ISGID)) != 0) ||
         getxattr(file.c_str(), "security.capability", nullptr, 0) > 0;
}

bool has_setuid_container_helpers() {
  static const bool found =
      std::ranges::any_of(std::array{"newuidmap", "fusermount3", "fusermount", "bwrap"}, gains_privileges) ||
      has_setuid_starter("apptainer") || has_setuid_starter("singularity");
  return found;
}

}  // namespace startd::guard
