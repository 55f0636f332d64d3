// What `agent status` and `agent metrics` say of GPUs, from the live slot ads.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "slots/classad/ad.h"

namespace startd::cli {

struct GpuJob {
  std::string slot;
  std::string owner;
  std::int64_t held = 0;
  std::optional<double> used;
  std::optional<std::int64_t> idle;
  std::optional<std::int64_t> peak_memory_bytes;
  std::optional<double> joules;
};

struct GpuSummary {
  explicit GpuSummary(const std::vector<classad::Ad>& slots);
  // None on a node without GPUs.
  std::vector<std::string> lines() const;

  std::int64_t offered = 0;
  std::int64_t offline = 0;
  std::string offline_reason;
  std::vector<GpuJob> jobs;
};

}  // namespace startd::cli
