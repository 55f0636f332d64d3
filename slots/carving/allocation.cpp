#include "slots/carving/allocation.h"

#include <limits>

#include "slots/carving/request.h"

namespace startd::slots {
namespace {

// Raise it only for a change that older releases would misread: they ignore fields they do not know.
constexpr std::int64_t kAllocationVersion = 1;

Result<std::int64_t> stored_integer(const Fields& fields, std::string_view name) {
  const std::optional<std::int64_t> value = fields.integer(name);
  if (!value) return fail("the slot's record has no {}", name);
  return *value;
}

Result<int> stored_count(const Fields& fields, std::string_view name) {
  const std::int64_t value = TRY(stored_integer(fields, name));
  if (value < 0 || value > std::numeric_limits<int>::max()) {
    return fail("the slot's record has {} for {}", value, name);
  }
  return static_cast<int>(value);
}

Result<> read_custom_resource(std::string_view bytes, Allocation& allocation) {
  const Fields fields = TRY(Fields::decode(bytes));
  const std::string name = fields.text("name");
  const std::optional<double> amount = fields.real("amount");
  if (name.empty() || !amount) return fail("the slot's record has a resource without a name or an amount");
  allocation.resources.custom[name] = *amount;
  if (fields.has("device")) allocation.devices[name] = fields.list("device");
  return {};
}

}  // namespace

Fields Allocation::to_fields() const {
  Fields fields;
  fields.add_integer("version", kAllocationVersion)
      .add("name", name)
      .add_integer("slot_id", slot_id)
      .add_integer("dynamic_id", dynamic_id)
      .add_integer("type_id", type_id)
      .add_flag("backfill", backfill)
      .add_integer("cpus", resources.cpus)
      .add_integer("memory_mib", resources.memory_mib)
      .add_integer("disk_kib", resources.disk_kib)
      .add_integer("swap_kib", resources.swap_kib)
      .add("cpu_list", cpus.to_string())
      .add_flag("movable", movable)
      .add_integer("missing_cpus", missing_cpus);
  for (const auto& [resource, amount] : resources.custom) {
    Fields entry;
    entry.add("name", resource).add_real("amount", amount).add_list("device", ids_of(devices, resource));
    fields.add("resource", entry.encode());
  }
  return fields;
}

Result<Allocation> Allocation::from_fields(const Fields& fields) {
  if (const std::int64_t version = TRY(stored_integer(fields, "version")); version != kAllocationVersion) {
    return fail("the slot's record has version {}, and this release reads {}", version, kAllocationVersion);
  }
  Allocation allocation;
  allocation.name = fields.text("name");
  if (allocation.name.empty()) return fail("the slot's record has no name");
  allocation.slot_id = TRY(stored_count(fields, "slot_id"));
  allocation.dynamic_id = TRY(stored_count(fields, "dynamic_id"));
  allocation.type_id = TRY(stored_count(fields, "type_id"));
  allocation.backfill = fields.flag("backfill");
  allocation.resources.cpus = TRY(stored_count(fields, "cpus"));
  allocation.resources.memory_mib = TRY(stored_integer(fields, "memory_mib"));
  allocation.resources.disk_kib = TRY(stored_integer(fields, "disk_kib"));
  allocation.resources.swap_kib = TRY(stored_integer(fields, "swap_kib"));
  allocation.cpus = TRY(CpuSet::parse(fields.text("cpu_list")));
  allocation.movable = fields.flag("movable");
  allocation.missing_cpus = TRY(stored_count(fields, "missing_cpus"));
  for (const std::string& entry : fields.list("resource")) TRY(read_custom_resource(entry, allocation));
  TRY(in_context("the slot's record", check_amounts(allocation.resources)));
  return allocation;
}

}  // namespace startd::slots
