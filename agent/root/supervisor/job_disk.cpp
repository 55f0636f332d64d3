#include "agent/root/supervisor/job_disk.h"

#include <linux/major.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>

#include "agent/guard/process.h"
#include "agent/guard/project_filter.h"
#include "agent/guard/tree_walk.h"
#include "agent/root/container/lodge.h"
#include "agent/root/supervisor/project_quota.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::root {
namespace {

// As many files as fit if none is empty, and some for the smallest jobs.
guard::Room cap_of(const guard::DiskTerms& terms) {
  return {terms.cap_bytes, terms.cap_bytes / (4 * kKiB) + 1024};
}

// In a child.
Result<> among_host_mounts(int host_mounts, std::string_view what, const std::function<Result<>()>& step) {
  const pid_t child = TRY(guard::fork_into(0));
  if (child == 0) {
    const Result<> done = setns(host_mounts, CLONE_NEWNS) == 0 ? step() : fail_errno("setns");
    _exit(done ? 0 : done.error().code != 0 ? done.error().code : EIO);
  }
  const int status = guard::wait_for_child(child);
  if (status == 0) return {};
  return system_error(WIFEXITED(status) ? WEXITSTATUS(status) : EINTR, what);
}

Result<> show_to_host(const Sandbox& sandbox, int host_mounts) {
  // <linux/mount.h> has these, but clashes with <sys/mount.h>.
  constexpr unsigned kCloneOfTree = 1;
  constexpr unsigned kFromDescriptor = 4;
  const Fd tree(static_cast<int>(
      syscall(SYS_open_tree, sandbox.folder.get(), "", kCloneOfTree | AT_EMPTY_PATH | O_CLOEXEC)));
  const std::string what = fmt::format("cannot mount {} for the host", sandbox.path());
  if (!tree) return fail_errno("{}", what);
  return among_host_mounts(host_mounts, what, [&]() -> Result<> {
    if (syscall(SYS_move_mount, tree.get(), "", AT_FDCWD, sandbox.path().c_str(), kFromDescriptor) != 0)
      return fail_errno("move_mount");
    return {};
  });
}

bool has_own_volume(int parent, const std::string& name) {
  struct stat above {};
  struct stat info {};
  return fstat(parent, &above) == 0 && fstatat(parent, name.c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0 &&
         info.st_dev != above.st_dev && major(info.st_dev) == LOOP_MAJOR;
}

}  // namespace

Result<JobDisk> JobDisk::make(Sandbox& sandbox, const guard::DiskTerms& terms, int host_mounts,
                              bool uses_docker) {
  JobDisk disk;
  disk.limit_bytes_ = terms.limit_bytes;
  if (!terms.encrypted && !uses_docker)
    disk.project_ = TRY(impose_project_quota(sandbox.folder.get(), cap_of(terms)));
  if (disk.project_ != 0) {
    TRY(guard::refuse_changes_of_project());
    return disk;
  }
  disk.volume_ = TRY(LoopVolume::mount_on(sandbox, cap_of(terms), terms.encrypted));
  if (terms.shown) TRY(show_to_host(sandbox, host_mounts));
  return disk;
}

guard::Room JobDisk::use(const Sandbox& sandbox) const {
  return volume_ ? volume_->use() : project_use(sandbox.folder.get(), project_).value_or({});
}

Result<> remove_sandbox(const std::string& execute_folder, const std::string& name, std::uint32_t project) {
  const Result<Fd> parent = open_at(AT_FDCWD, execute_folder, O_RDONLY | O_DIRECTORY);
  if (!parent) return {};
  (void)guard::remove_tree(parent->get(), lodges_name(name));
  const std::string path = execute_folder + "/" + name;
  if (has_own_volume(parent->get(), name)) umount2(path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
  if (const Result<Fd> folder = open_at(parent->get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW))
    lift_project_quota(folder->get(), project);
  // This also detaches what other namespaces have mounted on it.
  return in_context(path, guard::remove_tree(parent->get(), name));
}

Result<> remove_sandbox(const Sandbox& sandbox, int host_mounts, std::uint32_t project) {
  // Or the kernel would first write all of it to the disk.
  if (has_own_volume(sandbox.parent.get(), sandbox.name)) guard::empty_folder(sandbox.folder.get());
  return among_host_mounts(host_mounts, "cannot remove " + sandbox.path(),
                           [&] { return remove_sandbox(sandbox.execute_folder, sandbox.name, project); });
}

}  // namespace startd::root
