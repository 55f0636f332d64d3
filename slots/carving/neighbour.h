// Another agent on the same host.
#pragma once

#include "probes/cpu/cpu_set.h"

namespace startd::slots {

struct Neighbour {
  CpuSet cpus;  // that its jobs hold
  // It has a network of its own, and so most likely a container, whose share of a CPU the kernel keeps.
  bool is_contained = false;
};

}  // namespace startd::slots
