// What one job has used of its GPUs, and of the resources that the site's scripts measure.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "probes/base/fields.h"
#include "probes/gpu/gpu_use.h"
#include "slots/classad/ad.h"

namespace startd::slots {

// A GPU counts as idle if it was busy for less than this share of a time that is at least that long.
inline constexpr double kIdleGpuShare = 0.01;
inline constexpr double kIdleGpuSeconds = 10;

// One figure of a script's ad.
struct Metric {
  std::string resource;
  std::string source;  // tells the devices of one resource apart
  bool is_peak = false;
  double amount = 0;   // the peak, or else the seconds of use
  double seconds = 0;  // in which that much was used
};

class JobUse {
 public:
  static Result<JobUse> from_fields(const Fields& fields);
  Fields to_fields() const;

  void add(const probes::GpuUse& use);
  void add(const Metric& metric);
  const std::vector<Metric>& metrics() const { return metrics_; }
  bool empty() const { return gpus_.empty() && metrics_.empty(); }

  // <Resource>AverageUsage, which is the sum over its devices, and <Resource>Usage, their highest peak. For
  // GPUs also GPUsEnergyUsage and AssignedGPUsIdle. What we measure ourselves replaces what a script says.
  classad::Ad attributes() const;
  // Device<Resource>AverageUsage and Device<Resource>PeakUsage, if this is all that a script has reported.
  classad::Ad device_attributes() const;

 private:
  classad::Ad metric_attributes(std::string_view prefix, std::string_view peak_suffix) const;

  std::vector<probes::GpuUse> gpus_;
  std::vector<Metric> metrics_;
};

// "left 1 of its 2 GPUs idle; request 1", from AssignedGPUs and AssignedGPUsIdle. Empty if it left none idle.
std::string idle_gpu_advice(const classad::Ad& job);

}  // namespace startd::slots
