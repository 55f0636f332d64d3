// Sizing: from a machine and its settings to the static and partitionable slots, each with its CPUs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "probes/base/result.h"
#include "probes/cpu/topology.h"
#include "slots/placement/placer.h"
#include "slots/settings/settings.h"
#include "slots/sizing/resources.h"

namespace startd::slots {

inline constexpr std::int64_t kMaxSlots = 10'000;
inline constexpr std::int64_t kMaxCpusOnOffer = 1'000'000;

// A file system that holds EXECUTE folders.
struct Volume {
  std::string id;
  std::int64_t free_kib = 0;  // without any job's files
};
using Volumes = std::map<std::string, Volume>;  // by EXECUTE folder

// What there is to divide, before any knob is applied.
struct Hardware {
  probes::Topology topology;
  std::int64_t memory_mib = 0;
  std::int64_t swap_kib = 0;
  Volumes volumes;
  Inventory inventory;
};

struct SlotSpec {
  int id = 0;
  int type_id = 0;
  std::string name;  // "slot1"
  bool partitionable = false;
  bool backfill = false;
  Resources resources;
  DeviceIds devices;
  CpuSet cpus;                      // where its jobs run; a sole partitionable slot has every CPU
  std::int64_t total_disk_kib = 0;  // of its volume
  config::SlotSettings settings;
};

struct Layout {
  probes::Topology topology;  // without the reserved CPUs
  CpuSet online_cpus;         // with them
  placement::Unit unit = placement::Unit::kThread;
  bool shares_cpus = false;  // NUM_CPUS exceeds the hardware
  Resources total;
  Inventory inventory;
  std::vector<SlotSpec> slots;            // slots[i].id is i + 1
  std::vector<config::Finding> findings;  // notes and warnings
};

// Fails if a slot type cannot be read or the slots do not fit, naming the file, the line and the amount.
Result<Layout> size_slots(const Hardware& hardware, const config::Settings& settings);

// For `agent config --check`: the layout's findings, or each error that keeps it from being made.
std::vector<config::Finding> check_slots(const Hardware& hardware, const config::Settings& settings);

// The configured slots with their policies, but with nothing to offer: for jobs that are running although
// size_slots() fails.
Layout closed_layout(const Hardware& hardware, const config::Settings& settings);

// The same slots on the CPUs that are left, for when CPUs went offline and size_slots() fails for that.
// Slots then offer no more CPUs than they still have.
Layout restricted_to(Layout layout, const CpuSet& online_cpus);

}  // namespace startd::slots
