// Builds slot ads: one machine-wide base, shared by all, and a few attributes of each slot on top of it.
//
// An ad has what follows from the machine, the configuration, the allocations and the readings. State,
// Activity and the like are those of an idle slot; the daemon sets them, and its claim, job, address, cron
// and statistics attributes, afterwards. Of the policy, an ad has only what HTCondor publishes: Start, Rank,
// CpuBusy, MaxJobRetirementTime and MachineMaxVacateTime.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "probes/machine.h"
#include "slots/carving/slot_manager.h"
#include "slots/classad/ad.h"
#include "slots/settings/settings.h"

namespace startd::slots {

// What the rest of the agent can do here. An empty text leaves its attribute out.
struct Abilities {
  std::string cpu_enforcement;   // "cgroup2", "cgroup1" or "affinity"
  std::string transfer_methods;  // "http,https"
  classad::Ad of_features;       // with SupportsJobFeatures
  classad::Ad of_plugins;        // what transfer plugins ask to have published; our own attributes win
};

// What changes while the agent runs. What is unknown is left out of the ads.
struct Readings {
  std::int64_t now = 0;  // seconds since the epoch
  int clock_day = 0;     // local time: 0 is Sunday
  int clock_minute = 0;  // since midnight
  std::int64_t start_time = 0;
  std::optional<double> load;  // the machine's one-minute average
  double job_load = 0;         // the part of it that our jobs cause
  std::optional<std::int64_t> keyboard_idle;
  std::optional<std::int64_t> console_idle;
  std::optional<std::int64_t> kflops;
  std::optional<std::int64_t> mips;
  std::int64_t last_benchmark = 0;
  // By EXECUTE folder. An unclaimed slot offers no more than is free.
  std::map<std::string, std::int64_t> free_disk_kib;
};

// To the hundredths that ads show.
double rounded_load(double load);
// Load from outside falls to the slots in turn, up to 1 for each CPU; the last one takes what is left.
double share_of_load(double left, std::int64_t cpus, bool is_last);

class AdBuilder {
 public:
  // Keeps no reference to its arguments. Serves managers of this layout only.
  AdBuilder(const probes::Machine& machine, const config::Settings& settings, const Layout& layout,
            const Abilities& abilities, const Readings& readings);

  // For the ads built from now on.
  void set_readings(const Readings& readings);

  // "slot1_3@node.example.org"
  std::string full_name(std::string_view slot) const;
  // What all slots have in common.
  const std::shared_ptr<const classad::Ad>& machine_ad() const { return base_; }
  // `name` is one of manager.slot_names(). A vacant slot does not offer the free disk that jobs have yet to
  // fill.
  classad::Ad slot_ad(const SlotManager& manager, std::string_view name,
                      std::int64_t unfilled_disk_kib = 0) const;
  // In the order of slot_names(), with roll-ups and STARTD_SLOT_ATTRS.
  std::vector<classad::Ad> all_ads(const SlotManager& manager) const;

  // Sets NumDynamicSlots and the Child* lists of a partitionable slot from the finished ads of its children.
  void roll_up(classad::Ad& parent, std::span<const classad::Ad* const> children) const;
  // The parent as a schedd needs it for further claims. The lists are most of the ad and of the schedd's time
  // to read it, so they are left out unless the slot or the job may refer to one.
  classad::Ad leftovers_ad(const classad::Ad& parent, const classad::Ad& job) const;
  // Adds this slot's STARTD_SLOT_ATTRS to `shared`, as slot1_State and so on. Collect them from every
  // finished ad, then update() each ad with the result.
  void share_attributes(std::string_view name, const classad::Ad& ad, classad::Ad& shared) const;

 private:
  void add_identity(classad::Ad& ad, const SlotManager& manager, std::string_view name, int slot_id) const;
  void add_vacant_slot(classad::Ad& ad, const SlotManager& manager, const SlotSpec& slot,
                       std::int64_t unfilled_disk_kib) const;
  void add_held_slot(classad::Ad& ad, const SlotManager& manager, const Allocation& allocation) const;

  classad::Ad fixed_;
  std::shared_ptr<const classad::Ad> base_;
  // By slot: where its configured attributes differ from those of the base.
  std::vector<classad::Ad> overlays_;
  classad::Expr static_requirements_;
  Readings readings_;
  config::OwnerSettings owner_;
  std::string daemon_name_;
  bool advertises_rollup_ = true;
  std::int64_t reserved_disk_kib_ = 0;
  bool disk_is_configured_ = false;
  std::vector<std::string> rolled_up_;
  std::vector<std::string> shared_;
};

}  // namespace startd::slots
