// Measures or removes a folder that a job controls, a few entries at a time.
//
// Never follows a link or enters another mount. Holds two descriptors, however deep the tree.
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "agent/guard/shared_blocks.h"
#include "probes/base/fd.h"
#include "probes/base/result.h"

namespace startd::guard {

class TreeWalk {
 public:
  enum class Purpose { measure, remove };

  // `parent` is an open folder that outlives the walk.
  TreeWalk(int parent, const std::string& name, Purpose purpose);

  // Visits about this many entries. True when the walk is over.
  bool advance(int entries);

  std::int64_t bytes() const { return bytes_; }
  // In whole blocks, without holes and what files elsewhere share.
  std::int64_t allocated_bytes() const { return allocated_bytes_ - shared_.overstated_bytes(); }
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
  void note_failure(std::string_view verb, const std::string& name);

  int parent_;
  Purpose purpose_;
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
