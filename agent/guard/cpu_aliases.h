// Which of a job's own CPUs stands in for a CPU that it names and does not have. Makes no system call.
//
// Programs bind threads to "CPU 0, 1, 2", or to numbers from another machine. Different numbers get
// different CPUs for as long as the slot has enough, and a number keeps its CPU until the slot changes.
#pragma once

#include <map>

#include "probes/cpu/cpu_set.h"

namespace startd::guard {

class CpuAliases {
 public:
  // A part of `slot`, which is empty only if one of the two is.
  CpuSet translate(const CpuSet& named, const CpuSet& slot);

 private:
  int alias_of(int cpu);

  CpuSet slot_;
  CpuSet named_directly_;
  std::map<int, int> aliases_;
  std::map<int, int> alias_counts_;  // by CPU of the slot
};

}  // namespace startd::guard
