#include "agent/root/supervisor/sandbox.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <set>

#include "agent/root/supervisor/supervisor_link.h"
#include "probes/base/files.h"
#include "probes/base/paths.h"
#include "probes/base/text.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;

// Empty if it does not exist.
std::string real_path(const std::string& path) {
  std::string resolved(PATH_MAX, '\0');
  if (realpath(path.c_str(), resolved.data()) == nullptr) return {};
  return resolved.substr(0, resolved.find('\0'));
}

Result<> bind_folder(const Fd& source, const std::string& target) {
  if (mount(fmt::format("/proc/self/fd/{}", source.get()).c_str(), target.c_str(), nullptr, MS_BIND,
            nullptr) != 0) {
    return fail_errno("cannot mount the job's folder on {}", target);
  }
  return {};
}

Result<> mount_tmpfs(const std::string& target, const char* options) {
  if (mount("startd-agent", target.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, options) != 0) {
    return fail_errno("cannot mount a tmpfs on {}", target);
  }
  return {};
}

// Makes SANDBOX/var/tmp for /var/tmp.
Result<Fd> make_scratch_folder(const Sandbox& sandbox, const std::string& path, const Account& account) {
  Fd folder = TRY(open_at(sandbox.folder.get(), ".", kFolderFlags));
  for (const std::string& name : split(path, "/")) {
    if (name == "..") return fail("MOUNT_UNDER_SCRATCH: {} leaves the sandbox", path);
    if (mkdirat(folder.get(), name.c_str(), 0700) != 0 && errno != EEXIST)
      return fail_errno("cannot create {} in the sandbox", path);
    folder = TRY(open_at(folder.get(), name, kFolderFlags));
    if (fchown(folder.get(), account.uid, account.gid) != 0)
      return fail_errno("cannot give {} to the job", path);
  }
  return folder;
}

// The outer folder stays root's alone, so the only way in is the mount in the job's own namespace.
Result<> move_behind_root_folder(Sandbox& sandbox) {
  constexpr const char* kInner = "sandbox";
  if (mkdirat(sandbox.folder.get(), kInner, 0700) != 0)
    return fail_errno("cannot create the sandbox in {}", sandbox.path());
  sandbox.folder = TRY(open_at(sandbox.folder.get(), kInner, kFolderFlags));
  return {};
}

// For an EXECUTE folder that other jobs see. Its second mount keeps `parent` clear of the sandbox's.
Result<> hide_own_sandbox(Sandbox& sandbox, const std::string& own, Isolation& isolation) {
  const std::string execute = real_path(sandbox.execute_folder);
  if (mount(execute.c_str(), execute.c_str(), nullptr, MS_BIND | MS_REC, nullptr) != 0)
    return fail_errno("cannot mount {} on itself", execute);
  isolation.mount_points.push_back(execute);
  TRY(move_behind_root_folder(sandbox));
  TRY(bind_folder(sandbox.folder, own));
  sandbox.mount_point = own;
  return {};
}

// `own` is the sandbox's real path.
Result<> hide_other_sandboxes(Sandbox& sandbox, const std::string& own, const LaunchPolicy& policy,
                              const LaunchRequest& request, Isolation& isolation) {
  bool covered = false;
  std::set<std::string> folders(policy.execute_folders.begin(), policy.execute_folders.end());
  folders.insert(policy.elder_folders.begin(), policy.elder_folders.end());
  for (const std::string& folder : folders) {
    struct stat info {};
    if (stat(folder.c_str(), &info) != 0) continue;
    // A folder such as /tmp has other uses, and file modes keep different accounts apart.
    const bool is_public = (info.st_mode & S_ISVTX) != 0;
    if (is_public && !request.shared_account) continue;
    const std::string target = real_path(folder);
    covered = covered || is_at_or_below(own, target);
    TRY(mount_tmpfs(folder, is_public ? "mode=1777" : "mode=755,size=64k"));
    isolation.mount_points.push_back(target);
  }
  if (!covered) return request.has_credential ? hide_own_sandbox(sandbox, own, isolation) : Result<>();
  const auto is_elsewhere = [&](const std::string& folder) { return folder != sandbox.execute_folder; };
  if (std::ranges::any_of(policy.elder_folders, is_elsewhere)) TRY(move_behind_root_folder(sandbox));
  TRY(make_folder(own, 0755));
  return bind_folder(sandbox.folder, own);  // it goes with the tmpfs that it is on
}

}  // namespace

std::string tag_prefix(const std::string& jobs_folder) {
  std::uint32_t hash = 2166136261;  // FNV-1a, which is the same in every release
  for (const char c : join(split(jobs_folder, "/"), "/"))
    hash = (hash ^ static_cast<unsigned char>(c)) * 16777619;
  return fmt::format("{:08x}-", hash);
}

std::string sandbox_name(const std::string& tag) { return "job-" + tag; }

std::string sandbox_path(const std::string& jobs_folder, const std::string& execute_folder,
                         const std::string& id) {
  return execute_folder + "/" + sandbox_name(tag_prefix(jobs_folder) + id);
}

Result<Sandbox> make_sandbox(const std::string& execute_folder, const std::string& tag) {
  Sandbox sandbox{execute_folder, sandbox_name(tag),
                  TRY(open_at(AT_FDCWD, execute_folder, O_RDONLY | O_DIRECTORY))};
  if (mkdirat(sandbox.parent.get(), sandbox.name.c_str(), 0700) != 0) {
    return fail_errno("cannot create the sandbox {}", sandbox.path());
  }
  sandbox.folder = TRY(open_at(sandbox.parent.get(), sandbox.name, kFolderFlags));
  // Whoever owns EXECUTE could have put another folder in its place.
  struct stat info {};
  if (fstat(sandbox.folder.get(), &info) != 0 || info.st_uid != privileges().uid ||
      !TRY(list_folder_at(sandbox.folder.get(), ".")).empty()) {
    return fail("the sandbox {} is not the folder that we made", sandbox.path());
  }
  return sandbox;
}

Result<> give_sandbox(const Sandbox& sandbox, const Account& account) {
  if (privileges().switches_users && fchown(sandbox.folder.get(), account.uid, account.gid) != 0) {
    return fail_errno("cannot give the sandbox {} to {}", sandbox.path(), account.name);
  }
  return {};
}

Result<Isolation> isolate_sandbox(Sandbox& sandbox, const Account& account, const LaunchPolicy& policy,
                                  const LaunchRequest& request) {
  const std::string own = real_path(sandbox.path());
  Isolation isolation;
  TRY(hide_other_sandboxes(sandbox, own, policy, request, isolation));
  bool covered_shm = false;
  for (const std::string& path : request.scratch_mounts) {
    const std::string target = real_path(path);
    if (target.empty()) continue;
    if (is_at_or_below(own, target) || is_at_or_below(sandbox.execute_folder, path)) {
      isolation.notes.push_back(
          fmt::format("{} is not private to the job, because EXECUTE is inside it", path));
      continue;
    }
    TRY(bind_folder(TRY(make_scratch_folder(sandbox, path, account)), target));
    isolation.mount_points.push_back(target);
    covered_shm = covered_shm || target == "/dev/shm";
  }
  if (policy.private_dev_shm && !covered_shm && !is_at_or_below(own, "/dev/shm") &&
      access("/dev/shm", F_OK) == 0) {
    isolation.wants_own_shm = true;
  }
  return isolation;
}

Result<> mount_own_shm() { return mount_tmpfs("/dev/shm", "mode=1777"); }

bool shm_is_empty() {
  struct statvfs info {};
  return statvfs("/dev/shm", &info) == 0 && info.f_files - info.f_ffree == 1;
}

Result<> unmount_own_shm() { return unmount_all({real_path("/dev/shm")}); }

Result<> unmount_all(std::vector<std::string> mount_points) {
  for (; !mount_points.empty(); mount_points.pop_back()) {
    if (umount2(mount_points.back().c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) != 0)
      return fail_errno("cannot unmount {}", mount_points.back());
  }
  return {};
}

Result<> mount_own_proc() {
  if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) != 0)
    return fail_errno("cannot mount /proc");
  return {};
}

}  // namespace startd::root
