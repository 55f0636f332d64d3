// A job's room on the disk, as plain values.
#pragma once

#include <algorithm>
#include <cstdint>

namespace startd::guard {

struct Room {
  std::int64_t bytes = 0;
  std::int64_t inodes = 0;

  bool operator==(const Room&) const = default;
};

// Below this, writes fail: file systems keep back some of what they call free.
inline constexpr Room kNoRoom{1 << 20, 8};

// Room that a job would take in one call, too quickly for the disk guard to follow. So it waits for a grant.
struct DiskWish {
  std::int64_t number = 0;
  std::int64_t bytes = 0;  // 0 if none waits

  bool operator==(const DiskWish&) const = default;
};

// The most that fallocate() can take for this range of a file, whose holes may lie anywhere.
constexpr std::int64_t bytes_to_allocate(std::int64_t offset, std::int64_t length, std::int64_t file_size,
                                         std::int64_t file_room) {
  if (offset < 0 || length <= 0) return 0;
  const std::int64_t inside = std::clamp<std::int64_t>(file_size - offset, 0, length);
  const std::int64_t holes = std::max<std::int64_t>(file_size - file_room, 0);
  // Blocks past the end lie right behind it.
  const std::int64_t ahead =
      std::clamp<std::int64_t>(file_room - std::max(offset, file_size), 0, length - inside);
  return std::min(inside, holes) + length - inside - ahead;
}

// Even if hundreds of jobs take as much at once, more stays free than the disk guard ever keeps for others.
constexpr bool needs_no_grant(std::int64_t bytes, std::int64_t free_bytes) {
  constexpr std::int64_t kPlenty = std::int64_t{8} << 30;
  return bytes <= std::max<std::int64_t>(free_bytes - kPlenty, 0) / 256;
}

// What the kernel is to hold a sandbox to. By default it is a plain folder.
struct DiskTerms {
  bool any() const { return cap_bytes > 0 || encrypted; }

  std::int64_t limit_bytes = 0;  // past it, the job is ended
  std::int64_t cap_bytes = 0;    // past it, writes fail; a little more, so that we can tell why
  bool encrypted = false;
  bool shown = false;  // a file system of its own is mounted for the host too
};

}  // namespace startd::guard
