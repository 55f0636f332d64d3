#include "slots/ads/slot_ad.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "slots/ads/attributes.h"
#include "slots/ads/latches.h"
#include "slots/ads/requirements.h"

namespace startd::slots {
namespace {

std::string daemon_name_of(const config::Settings& settings) {
  const std::string& name = settings.sizing.startd_name;
  const std::string& host = settings.pool.full_hostname;
  if (name.find('@') != std::string::npos) return name;
  const bool names_the_host =
      equals_nocase(name, host) || equals_nocase(name, host.substr(0, host.find('.')));
  return name.empty() || names_the_host ? host : name + "@" + host;
}

std::vector<std::string> rolled_up_attributes(const config::Settings& settings, const Inventory& inventory) {
  std::vector<std::string> names = {"AccountingGroup",
                                    "Activity",
                                    "Cpus",
                                    "CurrentRank",
                                    "Disk",
                                    "DSlotId",
                                    "EnteredCurrentState",
                                    "Memory",
                                    "Name",
                                    "RemoteOwner",
                                    "RemoteUser",
                                    "RetirementTimeRemaining",
                                    "State"};
  for (const CustomResource& resource : inventory.resources) names.push_back(resource.name);
  const config::StringList& more = settings.sizing.partitionable_slot_attrs;
  names.insert(names.end(), more.begin(), more.end());
  return names;
}

bool same_attribute(const classad::Ad& ad, const classad::Attribute& attribute) {
  const classad::Expr* found = ad.find(attribute.name);
  return found != nullptr && *found == attribute.expr;
}

// By their text, since a name may also be put together for eval().
bool mentions_children(const classad::Ad& ad) {
  return std::any_of(ad.begin(), ad.end(), [](const classad::Attribute& attribute) {
    return to_lower(attribute.expr.to_string()).find("child") != std::string::npos;
  });
}

// Static slots have no consumption policy, and no use for WithinResourceLimits.
classad::Ad attributes_of(const SlotSpec& slot, const Inventory& inventory) {
  config::SlotSettings settings = slot.settings;
  settings.consumption_policy = settings.consumption_policy && slot.partitionable;
  if (!slot.partitionable) settings.within_resource_limits = classad::Expr();
  classad::Ad ad = configured_attributes(settings, inventory);
  if (!slot.partitionable) ad.erase("WithinResourceLimits");
  ad.set("TotalDisk", slot.total_disk_kib);
  return ad;
}

void add_site_clauses(classad::Ad& ad, const config::SlotSettings& settings, bool is_dynamic) {
  std::vector<classad::Expr> clauses = {*ad.find("Requirements")};
  for (const auto* names :
       {&settings.clauses, is_dynamic ? &settings.dynamic_clauses : &settings.partitionable_clauses}) {
    for (const std::string& name : *names)
      clauses.push_back(classad::Expr::attribute({classad::Reference::Prefix::my, name}));
  }
  if (clauses.size() > 1) ad.set("Requirements", classad::Expr::all_of(clauses));
}

double outside_load_of(const Layout& layout, const SlotSpec& slot, double load) {
  for (int i = 0; i + 1 < slot.id && load > 0; ++i)
    load -= share_of_load(load, layout.slots[i].resources.cpus, false);
  return share_of_load(load, slot.resources.cpus, slot.id == std::ssize(layout.slots));
}

void drop_faulty_devices(const Inventory& inventory, Resources& amounts, DeviceIds& devices) {
  for (auto& [name, ids] : devices) {
    const CustomResource* resource = inventory.find(name);
    if (resource->faults().empty()) continue;
    const auto has_fault = [&](const std::string& id) { return !resource->find(id)->fault.empty(); };
    amounts.custom[name] -= static_cast<double>(std::erase_if(ids, has_fault));
  }
}

}  // namespace

double rounded_load(double load) { return std::round(load * 100) / 100; }

double share_of_load(double left, std::int64_t cpus, bool is_last) {
  return std::max(0.0, is_last ? left : std::min(left, static_cast<double>(cpus)));
}

AdBuilder::AdBuilder(const probes::Machine& machine, const config::Settings& settings, const Layout& layout,
                     const Abilities& abilities, const Readings& readings)
    : fixed_(machine_attributes(machine, settings, layout, abilities)),
      static_requirements_(requirements_expression(true)),
      owner_(settings.owner),
      daemon_name_(daemon_name_of(settings)),
      advertises_rollup_(settings.sizing.advertise_rollup),
      reserved_disk_kib_(std::min(settings.hardware.reserved_disk_mib, kMaxAmount) * kKiB),
      disk_is_configured_(settings.hardware.disk_kib.has_value()),
      rolled_up_(rolled_up_attributes(settings, layout.inventory)),
      shared_(settings.sizing.slot_attrs) {
  fixed_.set("Requirements", requirements_expression(false));
  for (const SlotSpec& slot : layout.slots) overlays_.push_back(attributes_of(slot, layout.inventory));
  // The last one serves allocations whose slot is no longer configured.
  overlays_.push_back(attributes_of(
      {.partitionable = true, .total_disk_kib = layout.total.disk_kib, .settings = settings.any_slot},
      layout.inventory));

  std::vector<classad::Attribute> in_all;
  for (const classad::Attribute& attribute : overlays_.front()) {
    const auto has_it = [&](const classad::Ad& overlay) { return same_attribute(overlay, attribute); };
    if (std::all_of(overlays_.begin(), overlays_.end() - 1, has_it)) in_all.push_back(attribute);
  }
  const classad::Ad common(std::move(in_all));
  fixed_.update(common);
  for (classad::Ad& overlay : overlays_) {
    std::vector<classad::Attribute> own;
    std::copy_if(overlay.begin(), overlay.end(), std::back_inserter(own),
                 [&](const classad::Attribute& attribute) { return !same_attribute(common, attribute); });
    overlay = classad::Ad(std::move(own));
  }
  set_readings(readings);
}

void AdBuilder::set_readings(const Readings& readings) {
  readings_ = readings;
  classad::Ad ad = fixed_;
  ad.set("MyCurrentTime", readings.now);
  ad.set("ClockDay", readings.clock_day);
  ad.set("ClockMin", readings.clock_minute);
  for (const std::string_view name : {"DaemonStartTime", "EnteredCurrentState", "EnteredCurrentActivity"}) {
    ad.set(name, readings.start_time);
  }
  if (readings.load) ad.set("TotalLoadAvg", rounded_load(*readings.load));
  ad.set("TotalCondorLoadAvg", rounded_load(readings.job_load));
  ad.set("CondorLoadAvg", 0.0);
  ad.set("LoadAvg", 0.0);
  if (readings.kflops) ad.set("KFlops", *readings.kflops);
  if (readings.mips) ad.set("Mips", *readings.mips);
  ad.set("LastBenchmark", readings.last_benchmark);
  base_ = std::make_shared<const classad::Ad>(std::move(ad));
}

std::string AdBuilder::full_name(std::string_view slot) const {
  return fmt::format("{}@{}", slot, daemon_name_);
}

void AdBuilder::add_identity(classad::Ad& ad, const SlotManager& manager, std::string_view name,
                             int slot_id) const {
  ad.set("Name", full_name(name));
  ad.set("SlotID", slot_id);
  const std::int64_t configured = std::ssize(manager.layout().slots);
  ad.set("TotalSlots", configured + std::ranges::count_if(manager.allocations(), [&](const Allocation& held) {
                         return held.is_dynamic() || held.slot_id > configured;
                       }));
  // A slot that is not connected to the keyboard has been idle since before the agent started.
  const std::int64_t untouched =
      readings_.now - readings_.start_time + owner_.disconnected_keyboard_idle_boost;
  if (readings_.keyboard_idle) {
    ad.set("KeyboardIdle",
           slot_id <= owner_.slots_connected_to_keyboard ? *readings_.keyboard_idle : untouched);
  }
  if (readings_.console_idle) {
    ad.set("ConsoleIdle", slot_id <= owner_.slots_connected_to_console ? *readings_.console_idle : untouched);
  }
}

void AdBuilder::add_vacant_slot(classad::Ad& ad, const SlotManager& manager, const SlotSpec& slot,
                                std::int64_t unfilled_disk_kib) const {
  const Layout& layout = manager.layout();
  Unclaimed unclaimed = manager.unclaimed(slot);
  const auto free_disk = readings_.free_disk_kib.find(slot.settings.execute);
  if (free_disk != readings_.free_disk_kib.end() && !disk_is_configured_) {
    unclaimed.resources.disk_kib = std::clamp<std::int64_t>(
        free_disk->second - reserved_disk_kib_ - unfilled_disk_kib, 0, unclaimed.resources.disk_kib);
  }
  Resources total = slot.resources;
  DeviceIds devices = slot.devices;
  drop_faulty_devices(layout.inventory, total, devices);
  add_resource_attributes(ad, layout.inventory, {total, devices}, {unclaimed.resources, unclaimed.devices});
  ad.set("SlotTypeID", slot.type_id);
  ad.set("SlotCpuList", slot.cpus.to_string());
  if (slot.backfill) ad.set("BackfillSlot", true);
  if (readings_.load) {
    ad.set("LoadAvg", rounded_load(outside_load_of(layout, slot, *readings_.load - readings_.job_load)));
  }
  ad.set("SlotType", slot.partitionable ? "Partitionable" : "Static");
  if (!slot.partitionable) return ad.set("Requirements", static_requirements_);

  ad.set("PartitionableSlot", true);
  ad.set("NumDynamicSlots", std::ranges::count(manager.allocations(), slot.id, &Allocation::slot_id));
  if (advertises_rollup_) ad.set("PslotRollupInformation", true);
  const placement::LargestFree largest = manager.largest_free(slot);
  ad.set("LargestFreeNumaCpus", largest.numa);
  if (!layout.topology.l3_groups.empty()) ad.set("LargestFreeL3Cpus", largest.l3);
}

void AdBuilder::add_held_slot(classad::Ad& ad, const SlotManager& manager,
                              const Allocation& allocation) const {
  const Holdings held{allocation.resources, allocation.devices};
  add_resource_attributes(ad, manager.layout().inventory, held, held);
  ad.set("SlotTypeID", allocation.type_id);
  ad.set("AssignedCpuList", allocation.cpus.to_string());
  if (const CpuSet nodes = manager.numa_nodes_of(allocation.cpus); !nodes.empty()) {
    ad.set("AssignedNumaNodes", nodes.to_string());
  }
  if (allocation.backfill) {
    ad.set("BackfillSlot", true);
    const std::map<std::string, std::string> conflicts = manager.conflicts();
    if (const auto found = conflicts.find(allocation.name); found != conflicts.end()) {
      ad.set("ResourceConflict", found->second);
    }
  }
  ad.set("SlotType", allocation.is_dynamic() ? "Dynamic" : "Static");
  if (!allocation.is_dynamic()) return ad.set("Requirements", static_requirements_);

  ad.set("DynamicSlot", true);
  ad.set("DSlotId", allocation.dynamic_id);
  ad.set("ParentSlotId", allocation.slot_id);
  if (advertises_rollup_) ad.set("PslotRollupInformation", true);
  // Its parent may have become a static slot since.
  if (!ad.contains("WithinResourceLimits")) ad.update(overlays_.back());
}

classad::Ad AdBuilder::slot_ad(const SlotManager& manager, std::string_view name,
                               std::int64_t unfilled_disk_kib) const {
  const Allocation* allocation = manager.find(name);
  const SlotSpec* slot = manager.spec_of(name);
  classad::Ad ad = slot != nullptr ? overlays_[slot->id - 1] : overlays_.back();
  constexpr std::size_t kUsualAttributes = 100;  // with those that the daemon adds
  ad.reserve(ad.size() + kUsualAttributes);
  ad.set_base(base_);
  if (allocation != nullptr) {
    add_identity(ad, manager, name, allocation->slot_id);
    add_held_slot(ad, manager, *allocation);
  } else if (slot != nullptr) {
    add_identity(ad, manager, name, slot->id);
    add_vacant_slot(ad, manager, *slot, unfilled_disk_kib);
  }
  if (slot != nullptr)
    add_site_clauses(ad, slot->settings, allocation != nullptr && allocation->is_dynamic());
  return ad;
}

std::vector<classad::Ad> AdBuilder::all_ads(const SlotManager& manager) const {
  const std::vector<std::string> names = manager.slot_names();
  std::vector<classad::Ad> ads;
  ads.reserve(names.size());
  for (const std::string& name : names) ads.push_back(slot_ad(manager, name));

  classad::Ad shared;
  for (std::size_t i = 0; i < ads.size(); ++i) {
    if (ads[i].contains("PartitionableSlot")) {
      std::vector<const classad::Ad*> children;
      const std::optional<std::int64_t> id = ads[i].integer("SlotID");
      for (std::size_t k = i + 1; k < ads.size() && ads[k].integer("ParentSlotId") == id; ++k) {
        children.push_back(&ads[k]);
      }
      roll_up(ads[i], children);
    }
    if (const SlotSpec* slot = manager.spec_of(names[i])) {
      Latches().update(ads[i], slot->settings.latches, readings_.now);
    }
    share_attributes(names[i], ads[i], shared);
  }
  for (classad::Ad& ad : ads) ad.update(shared);
  return ads;
}

void AdBuilder::roll_up(classad::Ad& parent, std::span<const classad::Ad* const> children) const {
  parent.set("NumDynamicSlots", children.size());
  if (!advertises_rollup_) return;
  for (const std::string& name : rolled_up_) {
    std::vector<classad::Expr> values;
    values.reserve(children.size());
    for (const classad::Ad* child : children)
      values.emplace_back(child->evaluate(name, nullptr, {readings_.now}));
    parent.set("Child" + name, classad::Expr(std::move(values)));
  }
}

classad::Ad AdBuilder::leftovers_ad(const classad::Ad& parent, const classad::Ad& job) const {
  classad::Ad ad = parent;
  for (const std::string& name : rolled_up_) ad.erase("Child" + name);
  return mentions_children(ad) || mentions_children(job) ? parent : ad;
}

void AdBuilder::share_attributes(std::string_view name, const classad::Ad& ad, classad::Ad& shared) const {
  for (const std::string& attribute : shared_) {
    if (const classad::Expr* expr = ad.find(attribute))
      shared.set(fmt::format("{}_{}", name, attribute), *expr);
  }
}

}  // namespace startd::slots
