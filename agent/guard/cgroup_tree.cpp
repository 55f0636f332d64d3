#include "agent/guard/cgroup_tree.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <functional>
#include <memory>

#include "agent/guard/process.h"
#include "agent/guard/process_tree.h"
#include "probes/base/files.h"

namespace startd::guard {
namespace {

void for_each_subgroup(int parent, const char* name, const std::function<void(int, const char*)>& visit) {
  struct stat info {};
  // Most groups have none, which their count of links tells without a listing.
  if (fstatat(parent, name, &info, 0) != 0 || !S_ISDIR(info.st_mode) || info.st_nlink <= 2) return;
  const int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(fdopendir(fd), closedir);
  if (!listing && fd >= 0) close(fd);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    const std::string_view found = entry->d_name;
    if (entry->d_type == DT_DIR && found != "." && found != "..") visit(fd, entry->d_name);
  }
}

void collect_members_at(int parent, const char* name, const char* file, std::vector<pid_t>& members) {
  const Result<Fd> group = open_at(parent, name, O_PATH | O_DIRECTORY);
  if (!group) return;
  for (const pid_t pid : parse_pids(read_file_at(group->get(), file).value_or(""))) members.push_back(pid);
  for_each_subgroup(group->get(), ".",
                    [&](int fd, const char* child) { collect_members_at(fd, child, file, members); });
}

bool remove_group_at(int parent, const char* name) {
  if (unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT || errno == ENOTDIR) return true;
  if (errno != EBUSY) return false;
  for_each_subgroup(parent, name, remove_group_at);
  return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

}  // namespace

void collect_members(const std::string& folder, const char* file, std::vector<pid_t>& members) {
  collect_members_at(AT_FDCWD, folder.c_str(), file, members);
}

bool remove_group_tree(const std::string& folder) { return remove_group_at(AT_FDCWD, folder.c_str()); }

}  // namespace startd::guard
