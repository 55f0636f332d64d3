#include "agent/root/supervisor/allocation_desk.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cerrno>

#include "probes/host/privileges.h"
#include "probes/host/readings.h"

namespace startd::root {
namespace {

// Outlasts a restart of the daemon, and a slow survey.
constexpr double kLongestWaitForGrant = 60;

// Does not ask the file's server, which may hang.
bool look_at_file(const guard::AllocationCall& call, struct statx& file) {
  const std::string link = fmt::format("/proc/{}/fd/{}", call.thread, call.fd);
  return statx(AT_FDCWD, link.c_str(), AT_STATX_DONT_SYNC, STATX_TYPE | STATX_SIZE | STATX_BLOCKS, &file) ==
         0;
}

// Root in a container has no CAP_SYS_PTRACE.
bool look_at_file_as(const Account& account, const guard::AllocationCall& call, struct statx& file) {
  if (!privileges().switches_users) return false;
  const int our_group = setfsgid(account.gid);
  const int our_user = setfsuid(account.uid);
  const bool is_seen = look_at_file(call, file);
  setfsuid(our_user);
  setfsgid(our_group);
  return is_seen;
}

}  // namespace

void AllocationDesk::grant(std::int64_t number) {
  if (asked_ && number == wish_.number) deadline_ = 0;
}

std::int64_t AllocationDesk::bytes_taken_by(const guard::AllocationCall& call, std::uint64_t device) const {
  struct statx file {};
  if (!look_at_file(call, file) && !look_at_file_as(context_.user().account, call, file)) return 0;
  if (!S_ISREG(file.stx_mode) || makedev(file.stx_dev_major, file.stx_dev_minor) != device) return 0;
  return guard::bytes_to_allocate(call.offset, call.length, static_cast<std::int64_t>(file.stx_size),
                                  static_cast<std::int64_t>(file.stx_blocks) * S_BLKSIZE);
}

// Each time anew: another of the job's processes may be allocating the same range.
bool AllocationDesk::serve(guard::CallListener& listener, const guard::AllocationCall& call) {
  const probes::DiskSpace disk = probes::read_disk_space(context_.sandbox()->parent.get()).value_or({});
  const std::int64_t bytes = disk.total_bytes > 0 && !context_.disk() ? bytes_taken_by(call, disk.device) : 0;
  // ext4 would fill the disk before it says so.
  const std::optional<int> error = bytes > disk.total_bytes ? std::optional(ENOSPC) : std::nullopt;
  if (!error && !has_waited_in_vain_ && !guard::needs_no_grant(bytes, disk.free_bytes)) {
    const double now = guard::monotonic_seconds();
    if (std::exchange(asked_, call) != call) {
      ++wish_.number;
      deadline_ = now + kLongestWaitForGrant;
    }
    wish_.bytes = bytes;
    if (now < deadline_) return false;
    has_waited_in_vain_ = deadline_ > 0;
  }
  asked_.reset();
  listener.answer_allocation(error);
  return true;
}

bool AllocationDesk::advance(bool has_daemon) {
  if (!job_) return false;
  if (has_daemon) has_waited_in_vain_ = false;
  const guard::DiskWish before = wish_;
  for (guard::CallListener& listener : job_->listeners()) {
    while (const std::optional<guard::AllocationCall> call = listener.waiting_allocation()) {
      if (!serve(listener, *call)) return wish_ != before;
    }
  }
  asked_.reset();
  wish_.bytes = 0;
  deadline_ = HUGE_VAL;
  return wish_ != before;
}

}  // namespace startd::root
