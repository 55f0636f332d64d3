// Occupies the gaps in the keeper's heap. A supervisor would strew its small objects over them, and get a
// copy of each page that it touches; so they lie together at the end instead.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace startd::root {

using HeapFiller = std::vector<std::unique_ptr<std::byte[]>>;

// Until the result is destroyed.
HeapFiller fill_heap_gaps();

}  // namespace startd::root
