// A sandbox's own file system: ext4 on a loop device, in a sparse file beneath the sandbox.
//
// The file has no name and the device clears itself, so both go with the last mount, also after a crash.
#pragma once

#include <unistd.h>

#include "agent/guard/disk_terms.h"
#include "probes/base/fd.h"
#include "probes/base/result.h"

namespace startd::root {

struct Sandbox;

class LoopVolume {
 public:
  // Mounts it on the empty sandbox, whose `folder` then lies in it. Without a cap it is as large as the disk.
  // An encrypted one has a random key, which only the kernel keeps.
  static Result<LoopVolume> mount_on(Sandbox& sandbox, const guard::Room& cap, bool encrypted);

  // By the job's files, deleted ones too.
  guard::Room use() const;
  // Waits for the disk that it lies on. False if it has ever refused a write, which the job need not have
  // noticed.
  bool is_intact() const { return syncfs(top_.get()) == 0; }

 private:
  Fd top_;
  guard::Room free_at_first_;
};

}  // namespace startd::root
