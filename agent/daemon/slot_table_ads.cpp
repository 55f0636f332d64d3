// The ads of a SlotTable: what the slot manager describes, with the daemon's state on top.
#include <algorithm>

#include "agent/daemon/clock.h"
#include "agent/daemon/slot_table.h"
#include "agent/guard/process.h"

namespace startd::daemon {
namespace {

bool start_reads_the_slot(const classad::Ad& slot) {
  const classad::Expr* start = slot.find("Start");
  return start != nullptr &&
         std::ranges::any_of(start->references(), [](const classad::Reference& reference) {
           return reference.prefix != classad::Reference::Prefix::target;
         });
}

}  // namespace

const std::shared_ptr<const classad::Ad>& SlotTable::shared_ad(Slot& slot) {
  if (std::exchange(slot.ad_lacks_figures, false) || !slot.ad)
    slot.ad = std::make_shared<const classad::Ad>(make_ad(slot));
  return slot.ad;
}

const classad::Ad& SlotTable::ad(Slot& slot) { return *shared_ad(slot); }

classad::Ad SlotTable::make_ad(Slot& slot) {
  const policy::Moment moment = now();
  classad::Ad result =
      builder_.slot_ad(manager_, slot.name, slot.tenant ? 0 : unfilled_disk_kib(settings_of(slot).execute));
  result.set("MyCurrentTime", moment.wall);
  slot.state.publish(result, moment);
  status_.publish(result);
  slot.tenant ? slot.tenant->publish(result) : status_.turn_away_paused_users(result);
  if (slot.challenger) result.update(*slot.challenger);
  add_load(slot, result);
  cron_.merge_into(result);
  use_.publish(slot, result);

  if (const slots::SlotSpec* spec = manager_.spec_of(slot.name);
      spec != nullptr && result.contains("PartitionableSlot")) {
    std::vector<const classad::Ad*> children;
    for (const slots::Allocation& allocation : manager_.allocations()) {
      if (allocation.slot_id == spec->id) children.push_back(&ad(slots_.at(allocation.name)));
    }
    builder_.roll_up(result, children);
  }
  if (slot.state.has_job()) {
    policy::Situation current = bare_situation(slot, std::move(result));
    const policy::Seconds left = slot.state.retirement_left(current);
    result = std::move(current.slot);
    result.set("RetirementTimeRemaining", left);
  }
  if (status_.drain && status_.drain->start && (!slot.tenant || slot.state.accepted_while_draining())) {
    result.set("Start", *status_.drain->start);
  }
  const bool is_leaving = slot.state.state() == policy::State::preempting ||
                          (slot.tenant && status_.drain && !slot.state.accepted_while_draining());
  const bool may_be_sick = cron_.is_waiting() && !slot.tenant && start_reads_the_slot(result);
  if (!status_.is_open() || is_leaving || may_be_sick || (slot.tenant && slot.tenant->is_local()))
    result.set("Requirements", false);
  slot.latches.update(result, settings_of(slot).latches, moment.wall);
  return result;
}

classad::Expr SlotTable::open_requirements(const Slot& slot) const {
  classad::Ad open = builder_.slot_ad(manager_, slot.name);
  status_.publish(open);
  return *open.find("Requirements");
}

void SlotTable::add_load(Slot& slot, classad::Ad& ad) const {
  const double own = slot.tenant ? slot.tenant->load() : 0;
  ad.set("CondorLoadAvg", slots::rounded_load(own));
  ad.set("LoadAvg", slots::rounded_load(own + slot.outside_load));
  const bool busy = ad.evaluate("CpuBusy").is_true();
  const policy::Seconds uptime = now().uptime;
  slot.cpu_busy_since = busy ? std::optional(slot.cpu_busy_since.value_or(uptime)) : std::nullopt;
  ad.set("CpuIsBusy", busy);
  ad.set("CpuBusyTime", uptime - slot.cpu_busy_since.value_or(uptime));
}

const classad::Ad& SlotTable::machine_summary() {
  if (summary_) return *summary_;
  classad::Ad summary;
  const policy::Moment moment = now();
  // When a drain would be done, and how many CPU seconds of work it would throw away: condor_defrag's
  // ranking.
  struct Cost {
    policy::Seconds duration = 0;
    std::int64_t badput = 0;
  } graceful, quick;
  bool is_idle = true;
  for (auto& [name, slot] : slots_) {
    if (!slot.state.has_job()) continue;
    is_idle = false;
    const classad::Ad& slot_ad = ad(slot);
    const policy::Seconds vacating = slot.state.pledged_vacate_time();
    const policy::Seconds retiring =
        std::max(slot_ad.integer("RetirementTimeRemaining").value_or(0), vacating);
    for (const auto& [cost, more] : {std::pair(&graceful, retiring), std::pair(&quick, vacating)}) {
      cost->duration = std::max(cost->duration, more);
      cost->badput += manager_.find(name)->resources.cpus * (slot.state.job_run_time(moment.uptime) + more);
    }
  }
  for (const auto& [speed, cost] : {std::pair("Graceful", graceful), std::pair("Quick", quick)}) {
    summary.set(fmt::format("ExpectedMachine{}DrainingBadput", speed), cost.badput);
    summary.set(
        fmt::format("ExpectedMachine{}DrainingCompletion", speed),
        is_idle ? std::max(status_.jobs.last_end, readings_.start_time) : moment.wall + cost.duration);
  }
  // Pilots tell how long they have been idle from slot1's copy of these.
  const classad::Ad of_drain = summary;
  for (auto& [name, slot] : slots_) {
    builder_.share_attributes(name, ad(slot), summary);
    builder_.share_attributes(name, of_drain, summary);
  }
  return summary_.emplace(std::move(summary));
}

classad::Ad SlotTable::public_ad(Slot& slot) {
  classad::Ad result = machine_summary();
  result.set_base(shared_ad(slot));
  return result;
}

policy::Seconds SlotTable::longest_retirement() {
  if (longest_retirement_) return *longest_retirement_;
  policy::Seconds longest = 0;
  for (auto& [name, slot] : slots_) {
    if (!slot.state.has_job() || slot.state.accepted_while_draining()) continue;
    longest = std::max(longest, ad(slot).integer("RetirementTimeRemaining").value_or(0));
  }
  return longest_retirement_.emplace(longest);
}

policy::Situation SlotTable::bare_situation(const Slot& slot, classad::Ad ad) const {
  return {.now = now(),
          .slot = std::move(ad),
          .job = slot.tenant ? &slot.tenant->job_ad_for_policy() : nullptr,
          .exempt = slot.tenant && slot.tenant->is_local(),
          .challenged = slot.challenger.has_value(),
          .uninformed = is_taking_over_ || cron_.is_waiting()};
}

classad::Ad SlotTable::policy_ad(Slot& slot) {
  // The summary is costly. A drain's START may use it to admit the jobs that will end before the drain does.
  const bool needs_summary = !services_.node.settings.sizing.slot_attrs.empty() ||
                             (status_.drain && status_.drain->start && !status_.drain->start->is_literal());
  classad::Ad result = needs_summary ? public_ad(slot) : classad::Ad(shared_ad(slot));
  policy::add_policy(result, settings_of(slot).policy);
  return result;
}

policy::Situation SlotTable::situation(Slot& slot) {
  policy::Situation result = bare_situation(slot, policy_ad(slot));
  if (const std::optional<ActiveDrain>& drain = status_.drain)
    result.drain = {longest_retirement(), drain_is_complete(), !drain->peaceful && !drain->until};
  return result;
}

void SlotTable::store_metrics(const config::CronJob& job, const policy::CronAd& cron_ad,
                              std::vector<slots::Metric> metrics) {
  const double time = guard::seconds_since_1970();
  use_.hear(job, cron_ad, metrics, time);
  for (auto& [name, slot] : slots_) {
    if (!policy::is_meant_for(cron_ad.selectors, job.slots, ad(slot))) continue;
    for (const slots::Metric& metric : metrics) {
      // Only whole periods count, and nobody knows how long the first was.
      if (!metric.is_peak && metric.seconds <= 0) continue;
      if (slots::JobUse* use = use_.account_of(slot, metric.is_peak ? time : time - metric.seconds))
        use->add(metric);
    }
    touch(slot, Change::unadvertised);
  }
}

void SlotTable::store_cron_ad(const config::CronJob& job, policy::CronAd cron_ad) {
  const std::optional<bool> update_now = cron_ad.update_now;
  const std::vector<std::string> changed = cron_.store(job, std::move(cron_ad));
  const config::CronAutopublish when = services_.node.settings.cron.autopublish;
  const bool publish = update_now.value_or(when == config::CronAutopublish::always ||
                                           (when == config::CronAutopublish::if_changed && !changed.empty()));
  if (changed.empty() && !publish) return;
  for (auto& [name, slot] : slots_) {
    // A node that closes must not attract matches until the next periodic update.
    const bool matters = publish || policy::depends_on(ad(slot), "Requirements", changed);
    touch(slot, matters ? Change::urgent : Change::unadvertised);
  }
}

}  // namespace startd::daemon
