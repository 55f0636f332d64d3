// Amounts of what a slot holds, and the custom resources of a machine.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/text.h"
#include "probes/cpu/cpu_set.h"
#include "probes/machine.h"
#include "slots/classad/ad.h"

namespace startd::slots {

inline constexpr std::string_view kGpus = "GPUs";

// No amount is larger, so that sums over all slots cannot overflow.
inline constexpr std::int64_t kMaxAmount = std::int64_t{1} << 46;

// Hides the rounding errors of fractional amounts.
inline constexpr double kAmountTolerance = 1e-6;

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
  classad::Ad properties;  // with its Id
  CpuSet near;             // the CPUs local to it; empty if unknown
  // Why no job can get it now. It keeps its place in its slot, so that the other slots stay as they are.
  std::string fault;
  std::optional<std::size_t> gpu;  // its place in Inventory::gpus, if it is known to be that one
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
  // Without those that have a fault.
  std::vector<std::string> device_ids() const;
  // "GPU-0a1b2c3d: GPU is lost", for each with a fault.
  std::vector<std::string> faults() const;
};

struct Inventory {
  std::vector<CustomResource> resources;  // sorted by name
  classad::Ad attributes;                 // for every slot's ad, such as DetectedGPUs
  std::vector<probes::Gpu> gpus;          // all that the machine has, on offer or not

  const CustomResource* find(std::string_view name) const;
};

// Empty if there is no entry.
const std::vector<std::string>& ids_of(const DeviceIds& devices, std::string_view resource);
// A device that several jobs may use at once is listed that many times, so ids go one at a time.
bool remove_one(std::vector<std::string>& ids, std::string_view id);
// A constraint is an expression over the device's properties and then the job's, or the device's id in
// quotes.
bool satisfies(const Device& device, const classad::Expr& constraint, const classad::Ad* job = nullptr);

}  // namespace startd::slots
