// How much disk the vacant slots of a SlotTable offer.
#include <algorithm>

#include "agent/daemon/slot_table.h"

namespace startd::daemon {
namespace {

std::int64_t unfilled_kib(const Tenant& tenant, const slots::Allocation& allocation) {
  const guard::JobStatus* status = tenant.job_status();
  const std::int64_t used = status != nullptr ? status->usage.disk_bytes / kKiB : 0;
  return tenant.is_local() ? 0
                           : std::max<std::int64_t>(promised_disk_kib(tenant.job_ad(), allocation) - used, 0);
}

}  // namespace

std::int64_t promised_disk_kib(const classad::Ad& job, const slots::Allocation& allocation) {
  const std::int64_t given = allocation.resources.disk_kib;
  return allocation.dynamic_id > 0
             ? given
             : std::clamp<std::int64_t>(job.integer("RequestDisk").value_or(0), 0, given);
}

std::int64_t SlotTable::unfilled_disk_kib(const std::string& folder) const {
  const std::vector<slots::SlotSpec>& specs = manager_.layout().slots;
  std::int64_t kib = 0;
  for (const slots::Allocation& held : manager_.allocations()) {
    const auto slot = slots_.find(held.name);
    const bool is_elsewhere = held.slot_id >= 1 && held.slot_id <= std::ssize(specs) &&
                              specs[held.slot_id - 1].settings.execute != folder;
    // Backfill gives way, so its promises must not keep others out.
    if (!is_elsewhere && !held.backfill && slot != slots_.end() && slot->second.tenant)
      kib += unfilled_kib(*slot->second.tenant, held);
  }
  return kib;
}

// What a job has written since it was measured counts twice. So while that may keep jobs out, measure again.
void SlotTable::follow_disk_promises() {
  const auto withholds = [this](const slots::SlotSpec& spec) {
    const auto free = readings_.free_disk_kib.find(spec.settings.execute);
    if (free == readings_.free_disk_kib.end() || slots_.at(spec.name).tenant) return false;
    const slots::Resources unclaimed = manager_.unclaimed(spec).resources;
    const std::int64_t most = std::min(free->second, unclaimed.disk_kib);
    return unclaimed.cpus > 0 && free->second - unfilled_disk_kib(free->first) < most - most / 32;
  };
  const bool withheld = std::exchange(
      withholds_disk_, has_tenants() && std::ranges::any_of(manager_.layout().slots, withholds));
  if (withheld) on_disks_changed();
  if (!withholds_disk_) return;
  for (const slots::Allocation& held : manager_.allocations()) {
    if (const auto& tenant = slots_.at(held.name).tenant; tenant && unfilled_kib(*tenant, held) > 0)
      tenant->sample();
  }
}

void SlotTable::on_disks_changed() {
  if (std::exchange(status_.cache_bytes, disks_.cache_bytes()) != disks_.cache_bytes())
    touch_all(Change::unadvertised);
  readings_.free_disk_kib = disks_.free_kib();
  builder_.set_readings(readings_);
  // Jobs may be waiting for the room that a large sandbox has left.
  std::set<std::string> with_much_more;
  for (const auto& [folder, free_kib] : readings_.free_disk_kib) {
    const std::int64_t kib = std::max<std::int64_t>(free_kib - unfilled_disk_kib(folder), 0);
    std::int64_t& advertised = advertised_disk_kib_.try_emplace(folder, kib).first->second;
    const bool has_much_more = kib - kib / 32 > advertised;
    if (has_much_more) with_much_more.insert(folder);
    if (has_much_more || kib < advertised) advertised = kib;
  }
  for (const slots::SlotSpec& spec : manager_.layout().slots) {
    if (Slot& slot = slots_.at(spec.name); !slot.tenant)
      touch(slot, with_much_more.contains(spec.settings.execute) ? Change::urgent : Change::unadvertised);
  }
  set_fault(FaultSource::folders, disks_.fault());
}

}  // namespace startd::daemon
