// Tells the other agents on this host which CPUs our jobs hold, and reads which theirs do.
//
// A claim is a read lock on one byte of the kernel's file for the time namespace. That file is the same for
// all users and in containers, needs no set-up, and the kernel drops the locks of an agent that dies. Any
// process can make such a claim, so it only steers placement: it never takes a CPU away.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "probes/base/fd.h"
#include "slots/carving/neighbour.h"

namespace startd::node {

class HostClaims {
 public:
  // Keeps other agents from choosing CPUs meanwhile. It waits for them only briefly.
  class Turn {
   public:
    explicit Turn(HostClaims& claims);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    int file_;
  };

  // Processes that give the same `owner` agree among themselves, and are not "others" to each other.
  explicit HostClaims(std::string_view owner);
  // With an owner that no other process has.
  static HostClaims unshared();

  std::vector<slots::Neighbour> of_others() const;
  // Replaces what this object, or its copy in a forked process, has claimed.
  void claim(const CpuSet& cpus);
  const CpuSet& claimed() const { return claimed_; }

 private:
  Fd file_;
  std::int64_t first_owner_;  // of those that we compete with
  std::int64_t owner_;
  CpuSet claimed_;
  bool turn_is_stuck_ = false;
};

}  // namespace startd::node
