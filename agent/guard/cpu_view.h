// Shows a job only its own CPUs in /sys/devices/system/cpu/online and /proc/cpuinfo.
//
// The job's containers can still mount a /proc and a /sys of their own.
#pragma once

#include <string>
#include <string_view>

#include "probes/base/fd.h"
#include "probes/base/result.h"
#include "probes/cpu/cpu_set.h"

namespace startd::guard {

// Gives this process mounts of its own. Those that the host makes later still appear in it.
Result<> enter_mount_namespace();
// Only /proc and /sys become its own. Other mounts travel both ways, wherever the host's are shared.
Result<> enter_view_namespace();

// The entries of these CPUs, and the text that belongs to no CPU.
std::string filter_cpuinfo(std::string_view cpuinfo, const CpuSet& cpus);

class CpuView {
 public:
  // Covers both files, for this process and its children. Enter one of the namespaces above first.
  // The real /proc/cpuinfo is slow to read on large machines, so a copy that outlives the view may be given.
  static Result<CpuView> mount(const CpuSet& cpus, std::string_view cached_cpuinfo);

  Result<> show(const CpuSet& cpus);
  void unmount() const;

 private:
  Fd online_;
  Fd cpuinfo_;
  Fd real_cpuinfo_;
  std::string_view cached_cpuinfo_;
  CpuSet shown_;
};

}  // namespace startd::guard
