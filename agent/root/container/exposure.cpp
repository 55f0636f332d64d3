#include "agent/root/container/exposure.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "agent/guard/container_view.h"
#include "agent/guard/process.h"
#include "agent/guard/process_tree.h"
#include "probes/base/files.h"
#include "probes/base/paths.h"
#include "probes/base/text.h"
#include "probes/host/allowance.h"

namespace startd::root {
namespace {

struct ListedMount {
  std::int64_t id = 0;
  std::string device;
  std::string root;  // within that file system
  std::string point;
};

std::vector<ListedMount> listed_mounts(std::string_view mountinfo) {
  std::vector<ListedMount> mounts;
  for (const std::string_view line : split_lines(mountinfo)) {
    const std::vector<std::string> fields = split(line, " ");
    if (fields.size() < 5) continue;
    mounts.push_back({parse_integer(fields[0]).value_or(-1), fields[2],
                      probes::unescape_mount_path(fields[3]), probes::unescape_mount_path(fields[4])});
  }
  return mounts;
}

bool has_own_user_namespace(pid_t job) {
  struct stat theirs {};
  struct stat ours {};
  return stat(fmt::format("/proc/{}/ns/user", job).c_str(), &theirs) == 0 &&
         stat("/proc/self/ns/user", &ours) == 0 && theirs.st_ino != ours.st_ino;
}

}  // namespace

bool mounts_cover(std::string_view their_mounts, std::string_view our_mounts, std::int64_t mount_id,
                  std::string_view folder) {
  const std::vector<ListedMount> ours = listed_mounts(our_mounts);
  const auto home = std::ranges::find(ours, mount_id, &ListedMount::id);
  if (home == ours.end() || !is_at_or_below(folder, home->point)) return true;
  const std::string path =
      std::filesystem::path(fmt::format("{}/{}", home->root, folder.substr(home->point.size())))
          .lexically_normal();
  return std::ranges::any_of(listed_mounts(their_mounts), [&](const ListedMount& mount) {
    return mount.device == home->device && is_at_or_below(path, mount.root);
  });
}

Result<> check_room_for_logins(pid_t job, const Sandbox& sandbox, bool has_mounts) {
  // It could follow /proc/PID/root of sshd, which has its account.
  if (guard::ids_of_thread(job).size() <= guard::ids_of_thread(getpid()).size() &&
      !has_own_user_namespace(job))
    return fail("nobody can log in to a container that has neither a PID nor a user namespace of its own");
  if (has_mounts) return {};

  const int execute = sandbox.parent.get();
  std::error_code unknown;
  const std::string folder = std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", execute), unknown);
  const std::string about = TRY(read_file(fmt::format("/proc/self/fdinfo/{}", execute)));
  if (mounts_cover(TRY(read_file(fmt::format("/proc/{}/mountinfo", job))),
                   TRY(read_file("/proc/self/mountinfo")), guard::keyed_number(about, "mnt_id").value_or(0),
                   folder)) {
    return fail(
        "nobody can log in to a container that has the node's EXECUTE in it, through the job's initial "
        "folder or a bind of the site's");
  }
  return {};
}

}  // namespace startd::root
