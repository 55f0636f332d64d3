#include "agent/guard/tree_walk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::guard {
namespace {

// XFS allocates ahead of a growing file, up to twice its size, and gives that back when room is short.
std::int64_t allocated_to(const struct stat& file) {
  constexpr std::int64_t kPage = 4 * kKiB;
  const std::int64_t bytes = file.st_blocks * S_BLKSIZE;
  const bool is_ahead = bytes > file.st_size && bytes / 3 <= file.st_size;
  return is_ahead ? std::min(bytes, (file.st_size + kPage - 1) / kPage * kPage) : bytes;
}

constexpr mode_t kListAndEnter = S_IRUSR | S_IXUSR;

// fchmod() takes no O_PATH descriptor.
void set_folder_mode(int folder, mode_t mode) {
  chmod(fmt::format("/proc/self/fd/{}", folder).c_str(), mode);
}

}  // namespace

TreeWalk::TreeWalk(int parent, const std::string& name, Purpose purpose, HoldStill hold_still)
    : parent_(parent), purpose_(purpose), hold_still_(std::move(hold_still)) {
  descend(parent, name);
  end_turn();
}

bool TreeWalk::advance(int entries) {
  open_up(current_.get());
  for (; entries > 0 && !levels_.empty(); --entries) {
    if (listing_) {
      visit_next_entry();
    } else if (std::vector<std::string>& waiting = levels_.back().subfolders; !waiting.empty()) {
      const std::string name = std::move(waiting.back());
      waiting.pop_back();
      descend(current_.get(), name);
    } else {
      ascend();
    }
  }
  end_turn();
  return levels_.empty();
}

// One at a time is enough: no step looks up a name in any folder but the one that it is in.
void TreeWalk::open_up(int folder) {
  if (!hold_still_) return;
  close_again();
  struct stat info {};
  const auto is_closed = [&] {
    return fstat(folder, &info) == 0 && (info.st_mode & kListAndEnter) != kListAndEnter;
  };
  if (!is_closed()) return;
  if (!std::exchange(holds_still_, true)) hold_still_(true);
  // The job may have changed the mode before it stood still.
  Fd copy = Fd::copy_of(folder);
  if (!copy || !is_closed()) return;
  opened_.emplace(std::move(copy), info.st_mode & ALLPERMS);
  set_folder_mode(folder, opened_->second | kListAndEnter);
}

void TreeWalk::close_again() {
  const auto opened = std::exchange(opened_, std::nullopt);
  if (!opened) return;
  // A chmod() that was under way when the job was stopped has the last word.
  if (struct stat info{}; fstat(opened->first.get(), &info) != 0 ||
                          (info.st_mode & ACCESSPERMS) == ((opened->second | kListAndEnter) & ACCESSPERMS))
    set_folder_mode(opened->first.get(), opened->second);
}

void TreeWalk::end_turn() {
  close_again();
  if (std::exchange(holds_still_, false)) hold_still_(false);
}

void TreeWalk::descend(int parent, const std::string& name) {
  Fd folder(openat(parent, name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct statx info {};
  if (!folder || statx(folder.get(), "", AT_EMPTY_PATH, STATX_MODE | STATX_INO, &info) != 0) {
    return note_failure("open", name);
  }
  const dev_t device = makedev(info.stx_dev_major, info.stx_dev_minor);
  // Older kernels do not mark mounts. On newer ones another device may be a subvolume that the job made.
  const bool is_mount = (info.stx_attributes_mask & STATX_ATTR_MOUNT_ROOT) != 0
                            ? (info.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0
                            : !levels_.empty() && device != levels_.back().device;
  if (is_mount) {
    errno = EXDEV;
    return note_failure("enter", name);
  }
  if (purpose_ == Purpose::remove && (info.stx_mode & S_IRWXU) != S_IRWXU)
    set_folder_mode(folder.get(), S_IRWXU);
  open_up(folder.get());
  Fd readable(openat(folder.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (readable) listing_.reset(fdopendir(readable.get()));
  if (!listing_) {
    note_failure("list", name);
    return open_up(current_.get());
  }
  readable.release();
  levels_.push_back({name, device, info.stx_ino, {}});
  current_ = std::move(folder);
}

void TreeWalk::visit_next_entry() {
  const dirent* entry = readdir(listing_.get());
  if (entry == nullptr) return listing_.reset();
  const std::string name = entry->d_name;
  if (name == "." || name == "..") return;
  struct stat info {};
  if (purpose_ == Purpose::remove) {
    if (unlinkat(current_.get(), name.c_str(), 0) == 0) return;
    if (errno != EISDIR) return note_failure("remove", name);
  } else {
    if (fstatat(current_.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) return;
    ++files_;
    const std::int64_t names = S_ISDIR(info.st_mode) ? 1 : std::max<std::int64_t>(info.st_nlink, 1);
    allocated_bytes_ += allocated_to(info) / names;
    shared_.add(current_.get(), name, info);
    if (S_ISREG(info.st_mode)) {
      // Sparse files can claim more than any number holds.
      const std::int64_t share = info.st_size / names;
      bytes_ += std::min(share, INT64_MAX - bytes_);
    }
    if (!S_ISDIR(info.st_mode)) return;
  }
  levels_.back().subfolders.push_back(name);
}

void TreeWalk::ascend() {
  const std::string name = std::move(levels_.back().name);
  levels_.pop_back();
  if (!levels_.empty()) {
    current_.reset(openat(current_.get(), "..", O_PATH | O_DIRECTORY | O_CLOEXEC));
    struct stat info {};
    // If the folder was moved meanwhile, ".." may be anywhere.
    if (fstat(current_.get(), &info) != 0 || info.st_dev != levels_.back().device ||
        info.st_ino != levels_.back().inode) {
      outcome_ = fail("the folder {} was moved", printable(name));
      return levels_.clear();
    }
    open_up(current_.get());
  }
  if (purpose_ == Purpose::remove &&
      unlinkat(levels_.empty() ? parent_ : current_.get(), name.c_str(), AT_REMOVEDIR) != 0) {
    note_failure("remove", name);
  }
}

void TreeWalk::note_failure(std::string_view verb, const std::string& name) {
  const int code = errno;
  if (outcome_ && code != ENOENT)
    outcome_ = system_error(code, fmt::format("cannot {} {}", verb, printable(name)));
}

Result<> remove_tree(int parent, const std::string& name) {
  TreeWalk walk(parent, name, TreeWalk::Purpose::remove);
  while (!walk.advance(INT_MAX)) {
  }
  return walk.outcome();
}

void empty_folder(int folder) {
  for (const std::string& name : list_folder_at(folder, ".").value_or({})) {
    if (unlinkat(folder, name.c_str(), 0) != 0) (void)remove_tree(folder, name);
  }
}

}  // namespace startd::guard
