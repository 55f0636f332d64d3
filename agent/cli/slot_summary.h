// What `agent status` and `agent metrics` read from a live slot ad.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "probes/cpu/cpu_set.h"
#include "slots/classad/ad.h"

namespace startd::cli {

// Of one slot, or the sum of several.
struct SlotUse {
  void add(const SlotUse& other);

  std::int64_t slots = 0;
  std::int64_t jobs = 0;
  std::int64_t oversubscribed = 0;
  std::int64_t cpus = 0;
  std::int64_t memory_mib = 0;
  std::optional<double> cpus_used;  // the mean
  std::optional<double> cpus_now;
  std::optional<std::int64_t> memory_used_mib;  // the peak
  std::optional<std::int64_t> memory_now_mib;
  std::optional<double> disk_used_bytes;
  CpuSet assigned;
};

struct SlotSummary {
  std::string name;  // "slot1_3"
  std::string state;
  std::string activity;
  bool is_held = false;
  std::string owner;
  std::string job;  // "12.0", or "local"
  std::string command;
  std::string stage;  // such as "Input"; empty while the job runs
  std::optional<std::int64_t> pid;
  std::optional<double> seconds;  // since the job started
  std::optional<double> threads;
  std::vector<std::string> gpus;
  CpuSet offered;
  SlotUse use;
};

std::vector<SlotSummary> summarize_slots(const std::vector<classad::Ad>& ads);
SlotUse held_total(const std::vector<SlotSummary>& slots);

}  // namespace startd::cli
