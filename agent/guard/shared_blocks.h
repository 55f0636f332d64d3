// What a set of files shares by reflink, which st_blocks counts in full for each of them.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace startd::guard {

class SharedBlocks {
 public:
  // Follows no link and waits for no pipe. What it cannot or does not look at counts as not shared.
  void add(int folder, const std::string& name, const struct stat& file);
  // By how much st_blocks overstates what removing the files would free. Blocks that they share with each
  // other still count once, so none can be hidden that way.
  std::int64_t overstated_bytes() const;

 private:
  // A file has any number of extents, and the caller has other work.
  std::int64_t extents_left_ = 1 << 17;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> extents_;  // from and to, on the device
};

}  // namespace startd::guard
