// The jobs that wait during a replay. A pool's history on one node keeps most of them waiting, so none of
// these calls walks the queue.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "slots/replay/history.h"

namespace startd::replay {

bool fits(const slots::Resources& wanted, const slots::Resources& free);

class JobQueue {
 public:
  // Jobs are known by their place in this list, which is in order of arrival. None waits yet.
  explicit JobQueue(std::span<const Job> jobs);

  void add(std::size_t job);
  std::optional<std::size_t> take_oldest_that_fits(const slots::Resources& free);
  std::size_t size() const { return size_; }

 private:
  // The jobs that ask for the same, but for memory.
  struct Kind {
    slots::Resources amounts;
    std::vector<std::size_t> jobs;
    // A binary tree, with a leaf for each job: the least memory that a waiting job below asks for.
    std::vector<std::int64_t> least_mib;
  };

  void set_leaf(std::size_t job, std::int64_t mib);

  std::span<const Job> jobs_;
  std::vector<Kind> kinds_;
  std::vector<std::size_t> kind_of_;
  std::size_t size_ = 0;
};

}  // namespace startd::replay
