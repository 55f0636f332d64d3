// What a GPU did over a stretch of time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace startd::probes {

// A GPU at one moment. What the driver does not tell is absent.
struct GpuSample {
  std::optional<double> busy;  // the share of the last second or so in which it ran a kernel
  std::optional<std::int64_t> memory_mib;
  std::optional<double> watts;
  std::optional<double> total_joules;  // since the driver was loaded
  bool has_failed = false;
};

struct GpuUse {
  // The stretch from `before`, which was `elapsed` seconds ago, to `now`.
  static GpuUse between(const GpuSample& before, const GpuSample& now, double elapsed);
  void add(const GpuUse& later);

  std::string handle;
  double seconds = 0;  // for which it is known how busy it was
  double busy_seconds = 0;
  std::optional<std::int64_t> peak_memory_mib;
  std::optional<double> joules;
  bool has_failed = false;
};

inline constexpr auto kGpuUseFields = [](auto& use, auto& field) {
  field("handle", use.handle);
  field("seconds", use.seconds);
  field("busy_seconds", use.busy_seconds);
  field("peak_memory", use.peak_memory_mib);
  field("joules", use.joules);
  field.flag("failed", use.has_failed);
};

}  // namespace startd::probes
