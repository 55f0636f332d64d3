#include "agent/root/supervisor/heap_filler.h"

#include <malloc.h>
#include <unistd.h>

#include <functional>

namespace startd::root {

HeapFiller fill_heap_gaps() {
  constexpr std::size_t kMostBlocks = 2048;
  // The sizes for which malloc keeps lists of its own.
  constexpr int kLargest = 1032, kSmallest = 24, kStep = 16;
  HeapFiller blocks;
  blocks.reserve(kMostBlocks);
  malloc_trim(0);
  const void* end_of_heap = sbrk(0);
  for (int size = kLargest; size >= kSmallest; size -= kStep) {
    while (blocks.size() < kMostBlocks) {
      blocks.push_back(std::make_unique_for_overwrite<std::byte[]>(size));
      if (!std::less<const void*>()(blocks.back().get(), end_of_heap)) break;
    }
  }
  return blocks;
}

}  // namespace startd::root
