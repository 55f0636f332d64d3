#include "slots/carving/allocation.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "probes/base/field_list.h"
#include "slots/carving/request.h"

namespace startd::slots {
namespace {

// Raise it only for a change that older releases would misread: they ignore fields they do not know.
constexpr std::int64_t kAllocationVersion = 1;

struct StoredResource {
  std::string name;
  std::optional<double> amount;
  std::vector<std::string> devices;
};

struct StoredAllocation {
  std::int64_t version = 0;
  Allocation held;
  std::vector<StoredResource> custom;
};

constexpr auto kAllocationFields = [](auto& stored, auto& field) {
  auto& held = stored.held;
  field("version", stored.version);
  field("name", held.name);
  field("slot_id", held.slot_id);
  field("dynamic_id", held.dynamic_id);
  field("type_id", held.type_id);
  field.flag("backfill", held.backfill);
  field("cpus", held.resources.cpus);
  field("memory_mib", held.resources.memory_mib);
  field("disk_kib", held.resources.disk_kib);
  field("swap_kib", held.resources.swap_kib);
  field("cpu_list", held.cpus);
  field.flag("movable", held.movable);
  field("missing_cpus", held.missing_cpus);
  // Most jobs never cross, and are stored without these.
  field.unless_zero("portable_mib", held.portable_mib);
  field.unless_zero("rests_until", held.rests_until);
  field.nested("resource", stored.custom, [](auto& resource, auto& part) {
    part("name", resource.name);
    part("amount", resource.amount);
    part("device", resource.devices);
  });
};

Result<Allocation> read_allocation(const Fields& fields) {
  auto [version, held, custom] = TRY(read_fields<StoredAllocation>(fields, kAllocationFields));
  if (version != kAllocationVersion)
    return fail("it has version {}, and this release reads {}", version, kAllocationVersion);
  if (held.name.empty()) return fail("it has no name");
  if (std::min({held.slot_id, held.dynamic_id, held.type_id, held.missing_cpus}) < 0 ||
      held.resources.cpus > std::numeric_limits<int>::max()) {
    return fail("it has a count that is out of range");
  }
  for (StoredResource& resource : custom) {
    if (resource.name.empty() || !resource.amount) return fail("a resource has no name or no amount");
    held.resources.custom[resource.name] = *resource.amount;
    if (!resource.devices.empty()) held.devices[resource.name] = std::move(resource.devices);
  }
  TRY(check_amounts(held.resources));
  return held;
}

}  // namespace

Fields Allocation::to_fields() const {
  StoredAllocation stored{kAllocationVersion, *this};
  for (const auto& [resource, amount] : resources.custom)
    stored.custom.push_back({resource, amount, ids_of(devices, resource)});
  return write_fields(stored, kAllocationFields);
}

Result<Allocation> Allocation::from_fields(const Fields& fields) {
  return in_context("the slot's record", read_allocation(fields));
}

}  // namespace startd::slots
