// A job's room on the disk, as plain values.
#pragma once

#include <cstdint>

namespace startd::guard {

struct Room {
  std::int64_t bytes = 0;
  std::int64_t inodes = 0;

  bool operator==(const Room&) const = default;
};

// Below this, writes fail: file systems keep back some of what they call free.
inline constexpr Room kNoRoom{1 << 20, 8};

// What the kernel is to hold a sandbox to. By default it is a plain folder.
struct DiskTerms {
  bool any() const { return cap_bytes > 0 || encrypted; }

  std::int64_t limit_bytes = 0;  // past it, the job is ended
  std::int64_t cap_bytes = 0;    // past it, writes fail; a little more, so that we can tell why
  bool encrypted = false;
  bool shown = false;  // a file system of its own is mounted for the host too
};

}  // namespace startd::guard
