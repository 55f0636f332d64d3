#include "agent/root/supervisor/project_quota.h"

#include <linux/dqblk_xfs.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/quota.h>
#include <unistd.h>

namespace startd::root {
namespace {

// Sites number their projects from 1, or after their users and groups.
constexpr std::uint32_t kFirstProject = 0x7d000000;
constexpr std::uint32_t kProjects = 1 << 16;
constexpr long kQuotactlFd = 443;  // on every architecture, since Linux 5.14

bool ask_quota(int folder, unsigned command, std::uint32_t project, void* data) {
  return syscall(kQuotactlFd, folder, QCMD(command, PRJQUOTA), project, data) == 0;
}

// 0 if it has none.
std::uint32_t project_of(int folder) {
  fsxattr attributes{};
  return ioctl(folder, FS_IOC_FSGETXATTR, &attributes) == 0 ? attributes.fsx_projid : 0;
}

Result<> join_project(int folder, std::uint32_t project) {
  fsxattr attributes{};
  if (ioctl(folder, FS_IOC_FSGETXATTR, &attributes) == 0) {
    attributes.fsx_projid = project;
    attributes.fsx_xflags |= FS_XFLAG_PROJINHERIT;
    if (ioctl(folder, FS_IOC_FSSETXATTR, &attributes) == 0) return {};
  }
  return fail_errno("cannot give the sandbox the project id {}", project);
}

Result<> limit_project(int folder, std::uint32_t project, const guard::Room& cap) {
  dqblk quota{.dqb_bhardlimit = static_cast<std::uint64_t>(cap.bytes) / QIF_DQBLKSIZE,
              .dqb_ihardlimit = static_cast<std::uint64_t>(cap.inodes),
              .dqb_valid = QIF_LIMITS};
  if (!ask_quota(folder, Q_SETQUOTA, project, &quota))
    return fail_errno("cannot set the quota of project {}", project);
  return {};
}

}  // namespace

Result<std::uint32_t> impose_project_quota(int folder, const guard::Room& cap) {
  fs_quota_stat state{};
  if (!ask_quota(folder, Q_XGETQSTAT, 0, &state) || (state.qs_flags & FS_QUOTA_PDQ_ENFD) == 0 ||
      project_of(folder) != 0)
    return 0U;
  for (std::uint32_t project = kFirstProject; project < kFirstProject + kProjects; ++project) {
    if (TRY(project_use(folder, project)).inodes > 0) continue;
    TRY(join_project(folder, project));
    // Another supervisor may have chosen the same. Whoever sees that moves on.
    if (TRY(project_use(folder, project)).inodes > 1) continue;
    TRY(limit_project(folder, project, cap));
    return project;
  }
  return fail("all project ids from {} on are in use", kFirstProject);
}

Result<guard::Room> project_use(int folder, std::uint32_t project) {
  dqblk quota{};
  if (!ask_quota(folder, Q_GETQUOTA, project, &quota) && errno != ENOENT)
    return fail_errno("cannot read the quota of project {}", project);
  return guard::Room{static_cast<std::int64_t>(quota.dqb_curspace),
                     static_cast<std::int64_t>(quota.dqb_curinodes)};
}

void trim_project(int folder, std::uint32_t project) {
  // XFS_IOC_FREE_EOFBLOCKS, whose header is not among the kernel's.
  constexpr std::uint32_t kWait = 1;
  constexpr std::uint32_t kOfProject = 8;
  struct {
    std::uint32_t version, flags, uid, gid, project, unused[27];
  } request{.version = 1, .flags = kWait | kOfProject, .project = project};
  ioctl(folder, _IOR('X', 58, request), &request);
}

void lift_project_quota(int folder, std::uint32_t project) {
  if (project - kFirstProject < kProjects) (void)limit_project(folder, project, {});
}

}  // namespace startd::root
