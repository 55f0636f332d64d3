// Which of a job's own CPUs stands in for a CPU that it names and does not have. Makes no system call.
//
// Programs bind threads to "CPU 0, 1, 2", or to numbers from another machine. Different numbers get
// different CPUs for as long as the slot has enough, and a number keeps its CPU until the slot changes or the
// program names that CPU itself.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "probes/cpu/cpu_set.h"

namespace startd::guard {

class CpuAliases {
 public:
  // A part of `slot`, which is empty only if one of the two is.
  CpuSet translate(const CpuSet& named, const CpuSet& slot);

  // Threads that were bound to `from` before the last translate() belong on `to`.
  struct Displacement {
    int from;
    int to;
  };
  std::vector<Displacement> take_displacements() { return std::exchange(displaced_, {}); }

 private:
  void make_room_on(int cpu);
  int alias_of(int cpu);

  CpuSet slot_;
  CpuSet named_directly_;
  std::map<int, int> aliases_;
  std::map<int, int> alias_counts_;  // by CPU of the slot
  std::vector<Displacement> displaced_;
};

}  // namespace startd::guard
