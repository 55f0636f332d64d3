// A sandbox under DiskTerms: it has a project quota where that will do, and else a file system of its own.
#pragma once

#include <optional>
#include <string>

#include "agent/root/supervisor/loop_volume.h"
#include "agent/root/supervisor/sandbox.h"

namespace startd::root {

class JobDisk {
 public:
  // For a new sandbox. `host_mounts` is the mount namespace that the supervisor has left. With a quota, this
  // process and all that it starts lose the calls that take a file out of its project; Docker starts its jobs
  // itself.
  static Result<JobDisk> make(Sandbox& sandbox, const guard::DiskTerms& terms, int host_mounts,
                              bool uses_docker);

  // In constant time.
  guard::Room use(const Sandbox& sandbox) const;
  bool is_past_limit(const Sandbox& sandbox) const {
    return limit_bytes_ > 0 && use(sandbox).bytes > limit_bytes_;
  }
  std::int64_t limit_bytes() const { return limit_bytes_; }  // 0 without a limit
  const std::optional<LoopVolume>& volume() const { return volume_; }
  std::uint32_t project() const { return project_; }  // 0 without a quota

 private:
  std::optional<LoopVolume> volume_;
  std::uint32_t project_ = 0;
  std::int64_t limit_bytes_ = 0;
};

// With any quota or file system that it has. Call it among the host's mounts. Succeeds if it is not there.
Result<> remove_sandbox(const std::string& execute_folder, const std::string& name, std::uint32_t project);
// The same from a supervisor, whose own mounts would keep the folder busy.
Result<> remove_sandbox(const Sandbox& sandbox, int host_mounts, std::uint32_t project);

}  // namespace startd::root
