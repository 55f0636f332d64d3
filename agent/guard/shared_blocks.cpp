#include "agent/guard/shared_blocks.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "probes/base/fd.h"
#include "probes/base/text.h"

namespace startd::guard {
namespace {

bool shows_reflinks(int folder) {
  struct statfs disk {};
  return fstatfs(folder, &disk) == 0 && (disk.f_type == XFS_SUPER_MAGIC || disk.f_type == BTRFS_SUPER_MAGIC);
}

}  // namespace

void SharedBlocks::add(int folder, const std::string& name, const struct stat& file) {
  // The file may grow meanwhile, and no more must come off than has been counted.
  auto bytes_left = static_cast<std::uint64_t>(std::min(file.st_size, file.st_blocks * S_BLKSIZE));
  if (!S_ISREG(file.st_mode) || file.st_nlink != 1 || bytes_left < kMiB || !shows_reflinks(folder)) return;
  const Fd opened(openat(folder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (struct stat info{};
      fstat(opened.get(), &info) != 0 || info.st_dev != file.st_dev || info.st_ino != file.st_ino)
    return;

  constexpr std::uint32_t kAtOnce = 128;
  alignas(fiemap) std::array<std::byte, sizeof(fiemap) + kAtOnce * sizeof(fiemap_extent)> buffer{};
  auto* map = reinterpret_cast<fiemap*>(buffer.data());
  map->fm_length = FIEMAP_MAX_OFFSET;
  map->fm_extent_count = kAtOnce;
  while (extents_left_ > 0 && ioctl(opened.get(), FS_IOC_FIEMAP, map) == 0 && map->fm_mapped_extents > 0) {
    extents_left_ -= map->fm_mapped_extents;
    for (const fiemap_extent& extent : std::span(&map->fm_extents[0], map->fm_mapped_extents)) {
      map->fm_start = extent.fe_logical + extent.fe_length;
      if ((extent.fe_flags & FIEMAP_EXTENT_SHARED) == 0) continue;
      const std::uint64_t bytes = std::min<std::uint64_t>(extent.fe_length, bytes_left);
      bytes_left -= bytes;
      extents_.emplace_back(extent.fe_physical, extent.fe_physical + bytes);
    }
  }
}

std::int64_t SharedBlocks::overstated_bytes() const {
  auto extents = extents_;
  std::ranges::sort(extents);
  std::uint64_t bytes = 0;
  std::uint64_t seen_to = 0;
  std::uint64_t seen_twice_to = 0;
  for (const auto& [from, to] : extents) {
    const std::uint64_t again_from = std::max(from, seen_twice_to);
    seen_twice_to = std::max(again_from, std::min(to, seen_to));
    bytes += (to - from) - (seen_twice_to - again_from);
    seen_to = std::max(seen_to, to);
  }
  return static_cast<std::int64_t>(bytes);
}

}  // namespace startd::guard
