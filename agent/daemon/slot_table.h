// Every slot of the running daemon: who holds it, its state, and its ad.
//
// Whoever changes a slot calls touch(). The policy is then applied from the loop, never from inside a call,
// and that is also the only place where a tenant is destroyed.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "agent/daemon/claims/disk_guard.h"
#include "agent/daemon/disk_watch.h"
#include "agent/daemon/node_status.h"
#include "agent/daemon/services.h"
#include "agent/daemon/slot.h"
#include "agent/daemon/store/cron_ads.h"
#include "agent/daemon/use_meter.h"
#include "agent/node/host_claims.h"
#include "slots/ads/slot_ad.h"

namespace startd::daemon {

enum class Change {
  unadvertised,  // such as a usage figure: the next periodic update carries it
  routine,       // one job follows another on a claim
  urgent,        // the negotiator should know
};

// A static slot has a share of the disk whatever its job wants, so only the request counts.
std::int64_t promised_disk_kib(const classad::Ad& job, const slots::Allocation& allocation);

class SlotTable {
 public:
  struct Events {
    std::function<void(const std::string& slot, Change)> changed;  // also for a slot that is gone
    // A tenant has left. Called before the slot is removed, so that a waiting claim can take it over.
    std::function<void(Slot&)> vacated;
    std::function<void()> reviewed;  // after each round of the policy
  };

  SlotTable(Services& services, const slots::Abilities& abilities, Events events);

  NodeStatus& status() { return status_; }
  DiskGuard& disk_guard() { return disk_guard_; }
  const slots::SlotManager& manager() const { return manager_; }
  const slots::AdBuilder& builder() const { return builder_; }
  const config::SlotSettings& settings_of(const Slot& slot) const;
  std::map<std::string, Slot>& slots() { return slots_; }
  // By its short name or its full one. Null if there is none.
  Slot* find(std::string_view name);
  bool has_tenants() const { return !manager_.allocations().empty(); }
  bool policy_is_passive() const;

  // These give a slot whose tenant the caller sets at once, or that it hands to give_back().
  Result<Slot*> carve(const Slot& parent, const slots::Request& request);
  Result<Slot*> occupy(const Slot& slot);
  Result<Slot*> take(const slots::Request& request);
  Result<Slot*> restore(const Fields& record);
  Result<Slot*> restore(slots::Allocation allocation, const policy::SlotState& state);
  static Result<slots::Allocation> allocation_in(const Fields& record);
  // The slot's part of its tenant's record.
  Fields record_of(const Slot& slot) const;
  void give_back(Slot& slot);
  void set_movable(const Slot& slot, bool movable) { manager_.set_movable(slot.name, movable); }
  void set_portable(const Slot& slot, std::int64_t mib) { manager_.set_portable(slot.name, mib); }
  guard::CpuAssignment cpus_of(const Slot& slot) const;

  // Calls back from the loop once every moved job has left its old CPUs, or has taken too long to say so.
  void when_settled(loop::Lifetime::Watch caller, std::function<void()> then);
  void check_settled() {
    if (!waiters_.empty()) settle_.schedule();
  }

  void touch(Slot& slot, Change change);
  // Sends its usage figures soon, and not only with the next periodic update.
  void advertise_figures(const Slot& slot) { events_.changed(slot.name, Change::routine); }
  void touch_all(Change change);
  // Applies the policy to this slot's state at once, which destroys nothing.
  void advance(Slot& slot);
  // The periodic work: new readings, fresh usage where the policy reads it, and the policy itself.
  void poll(slots::Readings readings);
  // Call once every tenant is restored, with all records. The policy waits until the jobs have been heard
  // from.
  void take_over(const std::vector<Record>& records);
  // Takes up services.node after a reconfiguration or a change of CPUs. Running jobs stay.
  void rebuild(const slots::Abilities& abilities);
  // The node is closed while any source has a fault. An empty text clears it.
  void set_fault(FaultSource source, std::string fault);
  void note_cache_use(const job::CacheUse& use);
  void store_cron_ad(const config::CronJob& job, policy::CronAd ad);
  // Books what a script has measured to the jobs of the slots that its ad is meant for.
  void store_metrics(const config::CronJob& job, const policy::CronAd& ad,
                     std::vector<slots::Metric> metrics);
  UseMeter& use() { return use_; }
  void cron_job_ran(const std::string& name) { cron_.heard_from(name); }
  bool has_fault(FaultSource source) const { return faults_.contains(source); }
  const slots::Readings& readings() const { return readings_; }
  // What the pool jobs in that EXECUTE folder are promised, and have not been seen to use.
  std::int64_t unfilled_disk_kib(const std::string& folder) const;

  const classad::Ad& ad(Slot& slot);
  // The same one for as long as nothing has changed.
  const std::shared_ptr<const classad::Ad>& shared_ad(Slot& slot);
  // Without making it anew for changes that are unadvertised.
  const classad::Ad& rough_ad(Slot& slot) { return slot.ad ? *slot.ad : ad(slot); }
  // With what depends on every other slot: STARTD_SLOT_ATTRS and the cost of a drain.
  classad::Ad public_ad(Slot& slot);
  // With the expressions that are not published.
  classad::Ad policy_ad(Slot& slot);
  policy::Situation situation(Slot& slot);
  // The slot's Requirements as they are while nothing closes it.
  classad::Expr open_requirements(const Slot& slot) const;
  bool awaits_cron() const { return cron_.is_waiting(); }
  // Whether no job is left from before the drain, and any deadline has come.
  bool drain_is_complete() const;

 private:
  struct Waiter {
    loop::Lifetime::Watch caller;
    std::function<void()> then;
  };

  Result<Slot*> admit(const std::function<Result<slots::Grant>()>& choose);
  void leave_shared_cpus();
  Slot& slot_named(const std::string& name);
  // `why` follows "moved": "to make room for slot1_3".
  void allocations_changed(const std::string& name, const std::vector<slots::Move>& moves,
                           std::string_view why = "for a better placement");
  void review();
  void run_waiters();
  void repair();
  void follow_job_load();
  void share_outside_load(double load);
  policy::Situation bare_situation(const Slot& slot, classad::Ad ad) const;
  // In slot_table_disks.cpp.
  void on_disks_changed();
  void follow_disk_promises();
  // In slot_table_ads.cpp.
  classad::Ad make_ad(Slot& slot);
  void add_load(Slot& slot, classad::Ad& ad) const;
  const classad::Ad& machine_summary();
  policy::Seconds longest_retirement();

  Services& services_;
  Events events_;
  NodeStatus status_;
  slots::Readings readings_;
  slots::SlotManager manager_;
  node::HostClaims host_claims_ = node::HostClaims::unshared();
  slots::AdBuilder builder_;
  CronAds cron_;
  UseMeter use_{services_.loop, services_.records};
  DiskWatch disks_;
  DiskGuard disk_guard_{services_};
  // By folder: the least since the last urgent update. No ad has told the pool of less.
  std::map<std::string, std::int64_t> advertised_disk_kib_;
  bool withholds_disk_ = false;  // for promises, as of the last poll
  std::map<std::string, Slot> slots_;
  std::optional<classad::Ad> summary_;  // empty when out of date
  std::optional<policy::Seconds> longest_retirement_;
  struct JobLoad {
    double average = 0;
    std::optional<policy::Seconds> at;  // uptime; empty if there is no average yet
  } job_load_;
  double stored_job_load_ = 0;
  bool is_taking_over_ = false;
  std::map<FaultSource, std::string> faults_;

  std::set<std::string> to_review_;
  loop::Soon review_;
  std::map<std::string, loop::Timer> kill_timers_;
  std::vector<Waiter> waiters_;
  loop::Soon settle_;
  loop::Timer settle_limit_;
  loop::Lifetime lifetime_;
};

}  // namespace startd::daemon
