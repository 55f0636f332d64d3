// Measures or removes a folder that a job controls, a few entries at a time.
//
// Never follows a link or enters another mount. Holds a few descriptors, however deep the tree.
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agent/guard/shared_blocks.h"
#include "probes/base/fd.h"
#include "probes/base/result.h"

namespace startd::guard {

class TreeWalk {
 public:
  enum class Purpose { measure, remove };
  // Stops the job, or lets it go on.
  using HoldStill = std::function<void(bool)>;

  // `parent` is an open folder that outlives the walk. With `hold_still`, a measurement also enters the
  // folders that their owner, who we are, has closed. Each has its mode back before the job goes on, and
  // before any call returns.
  TreeWalk(int parent, const std::string& name, Purpose purpose, HoldStill hold_still = {});

  // Visits about this many entries. True when the walk is over.
  bool advance(int entries);

  std::int64_t bytes() const { return bytes_; }
  // In whole blocks, without holes and what files elsewhere share.
  std::int64_t allocated_bytes() const { return allocated_bytes_ - shared_bytes(); }
  std::int64_t shared_bytes() const { return shared_.overstated_bytes(); }
  std::int64_t files() const { return files_; }
  // The first thing that went wrong. The walk goes on past it where that is safe.
  const Result<>& outcome() const { return outcome_; }

 private:
  struct Level {
    std::string name;
    dev_t device = 0;
    ino_t inode = 0;
    std::vector<std::string> subfolders;  // still to visit
  };

  void descend(int parent, const std::string& name);
  void visit_next_entry();
  void ascend();
  void open_up(int folder);
  void close_again();
  void end_turn();
  void note_failure(std::string_view verb, const std::string& name);

  int parent_;
  Purpose purpose_;
  HoldStill hold_still_;
  bool holds_still_ = false;
  std::optional<std::pair<Fd, mode_t>> opened_;  // with its own mode
  std::vector<Level> levels_;
  Fd current_;
  std::unique_ptr<DIR, int (*)(DIR*)> listing_{nullptr, closedir};
  std::int64_t bytes_ = 0;
  std::int64_t allocated_bytes_ = 0;
  SharedBlocks shared_;
  std::int64_t files_ = 0;
  Result<> outcome_;
};

// Succeeds if it is not there.
Result<> remove_tree(int parent, const std::string& name);
// As far as it can.
void empty_folder(int folder);

}  // namespace startd::guard
