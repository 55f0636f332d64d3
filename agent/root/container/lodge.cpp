#include "agent/root/container/lodge.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "agent/root/container/door.h"
#include "probes/base/files.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

static_assert(std::string_view(init::kSocket) == guard::Lodge::kSocket);

bool join_network(pid_t job) {
  const Fd network = open_at(AT_FDCWD, fmt::format("/proc/{}/ns/net", job), O_RDONLY).value_or({});
  struct stat theirs {};
  struct stat ours {};
  if (fstat(network.get(), &theirs) != 0 || stat("/proc/self/ns/net", &ours) != 0) return false;
  return theirs.st_ino == ours.st_ino || setns(network.get(), CLONE_NEWNET) == 0;
}

}  // namespace

std::string lodges_name(const std::string& sandbox_name) { return "ssh-" + sandbox_name; }

Result<guard::Lodge> enter_lodge(const Sandbox& sandbox, const Account& account, bool has_mounts, pid_t job) {
  if (has_mounts && unshare(CLONE_NEWNS) != 0) return fail_errno("cannot make a mount namespace");
  const std::string path = sandbox.execute_folder + "/" + lodges_name(sandbox.name);
  mkdir(path.c_str(), 0700);
  const Fd folder = TRY(open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  struct stat info {};
  if (fstat(folder.get(), &info) != 0 ||
      (info.st_uid != privileges().uid && (has_mounts || info.st_uid != account.uid)))
    return fail("{} is not the folder that we made", path);
  if (has_mounts) {
    const std::string options = fmt::format("mode=700,size=4m,uid={},gid={}", account.uid, account.gid);
    if (mount("startd-agent", fmt::format("/proc/self/fd/{}", folder.get()).c_str(), "tmpfs",
              MS_NOSUID | MS_NODEV, options.c_str()) != 0)
      return fail_errno("cannot mount a tmpfs on {}", path);
  } else if (privileges().switches_users && fchown(folder.get(), account.uid, account.gid) != 0) {
    return fail_errno("cannot give {} to {}", path, account.name);
  }
  return guard::Lodge{.folder = path, .has_jobs_network = join_network(job)};
}

Result<> furnish_lodge(guard::Lodge& lodge) {
  lodge.folder += "/XXXXXX";
  if (mkdtemp(lodge.folder.data()) == nullptr) return fail_errno("cannot create {}", lodge.folder);
  return replace_file(lodge.folder + "/" + guard::Lodge::kVisitor, init_program(), 0500);
}

}  // namespace startd::root
