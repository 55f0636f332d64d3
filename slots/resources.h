// Amounts of what a slot holds, and the custom resources of a machine.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/text.h"
#include "probes/cpu_set.h"
#include "slots/classad/ad.h"

namespace startd::slots {

inline constexpr std::string_view kGpus = "GPUs";

// No amount is larger, so that sums over all slots cannot overflow.
inline constexpr std::int64_t kMaxAmount = std::int64_t{1} << 46;

template <typename T>
using ByResource = std::map<std::string, T, LessNocase>;

// The names of devices, such as {"GPUs": {"GPU-0a1b2c3d"}}.
using DeviceIds = ByResource<std::vector<std::string>>;

struct Resources {
  std::int64_t cpus = 0;  // hardware threads, or cores if COUNT_HYPERTHREAD_CPUS is false
  std::int64_t memory_mib = 0;
  std::int64_t disk_kib = 0;
  std::int64_t swap_kib = 0;
  ByResource<double> custom;

  // Zero if there is no entry.
  double amount_of(std::string_view custom_resource) const;
  Resources& operator+=(const Resources& other);
  Resources& operator-=(const Resources& other);
  // Lowers each amount to that of `limit`, and raises negative ones to zero.
  void clamp_to(const Resources& limit);
  bool operator==(const Resources&) const = default;
};

struct Device {
  std::string id;
  classad::Ad properties;
  CpuSet near;  // the CPUs local to it; empty if unknown
};

// A resource is counted, or named: then `devices` has one entry for each unit of `quantity`.
struct CustomResource {
  std::string name;
  double quantity = 0;  // without what is offline
  std::vector<Device> devices;
  std::vector<Device> offline;
  std::string environment;       // ENVIRONMENT_FOR_Assigned<name>
  std::string unassigned_value;  // ENVIRONMENT_VALUE_FOR_UnAssigned<name>

  bool is_named() const { return !devices.empty() || !offline.empty(); }
  // Finds offline devices too. Null if there is none.
  const Device* find(std::string_view id) const;
};

struct Inventory {
  std::vector<CustomResource> resources;  // sorted by name
  classad::Ad attributes;                 // for every slot's ad, such as DetectedGPUs

  const CustomResource* find(std::string_view name) const;
};

}  // namespace startd::slots
