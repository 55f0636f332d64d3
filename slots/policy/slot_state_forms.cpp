// A SlotState as names, as ad attributes and as stored fields.
#include <type_traits>

#include "probes/base/field_list.h"
#include "slots/policy/slot_state.h"

namespace startd::policy {

std::string_view to_string(State state) {
  constexpr std::array<std::string_view, 5> kNames = {"Owner", "Unclaimed", "Claimed", "Preempting",
                                                      "Drained"};
  return kNames.at(static_cast<std::size_t>(state));
}

std::string_view to_string(Activity activity) {
  constexpr std::array<std::string_view, 6> kNames = {"Idle",     "Busy",     "Suspended",
                                                      "Retiring", "Vacating", "Killing"};
  return kNames.at(static_cast<std::size_t>(activity));
}

void SlotState::publish(classad::Ad& ad, const Moment& now) const {
  const auto set_if_any = [&ad](std::string_view name, Seconds seconds) {
    if (seconds > 0) ad.set(name, seconds);
  };
  ad.set("State", to_string(state_));
  ad.set("Activity", to_string(activity_));
  ad.set("EnteredCurrentState", now.wall_at(entered_state_));
  ad.set("EnteredCurrentActivity", now.wall_at(entered_activity_));
  ad.set("AcceptedWhileDraining", accepted_while_draining_);

  auto spent = time_spent_;
  spent[static_cast<std::size_t>(state_)][static_cast<std::size_t>(activity_)] +=
      now.uptime - entered_activity_;
  for (std::size_t state = 0; state < kStates; ++state) {
    for (std::size_t activity = 0; activity < kActivities; ++activity) {
      if (spent[state][activity] <= 0) continue;
      ad.set(fmt::format("TotalTime{}{}", to_string(static_cast<State>(state)),
                         to_string(static_cast<Activity>(activity))),
             spent[state][activity]);
    }
  }

  const RunTimes claim = up_to(now.uptime, claim_times_);
  set_if_any("TotalClaimRunTime", claim.running);
  set_if_any("TotalClaimSuspendTime", claim.suspended);
  if (!has_job_) return;
  const RunTimes job = up_to(now.uptime, job_times_);
  ad.set("JobStart", now.wall_at(job_start_));
  set_if_any("TotalJobRunTime", job.running);
  set_if_any("TotalJobSuspendTime", job.suspended);
}

struct SlotState::FieldList {
  void operator()(auto& slot, auto& field) const {
    field("state", slot.state_);
    field("activity", slot.activity_);
    field("entered_state", slot.entered_state_);
    field("entered_activity", slot.entered_activity_);
    field("claim_start", slot.claim_start_);
    field("claim_running", slot.claim_times_.running);
    field("claim_suspended", slot.claim_times_.suspended);
    field("jobs_started", slot.jobs_started_);
    field("accepted_while_draining", slot.accepted_while_draining_);
    field("retired_because", slot.retired_because_.reason);
    field("retired_cause", slot.retired_because_.cause);
    field("peaceful", slot.peaceful_);
    field("preempt_was_true", slot.preempt_was_true_);
    field("eviction_reason", slot.eviction_.reason);
    field("eviction_cause", slot.eviction_.cause);
    field("hold_subcode", slot.eviction_.hold_subcode);
    field("kill_time", slot.kill_time_);
    field("has_job", slot.has_job_);
    field("job_start", slot.job_start_);
    field("job_running", slot.job_times_.running);
    field("job_suspended", slot.job_times_.suspended);
    field("pledged_vacate_time", slot.pledged_vacate_time_);
    field("suspended_by_user", slot.suspended_by_user_);
  }
};

Fields SlotState::to_fields() const { return write_fields(*this, FieldList()); }

Result<SlotState> SlotState::from_fields(const Fields& fields) {
  SlotState slot = TRY(read_fields(fields, FieldList(), SlotState(0)));
  if (!fields.has("state") || static_cast<std::size_t>(slot.state_) >= kStates ||
      static_cast<std::size_t>(slot.activity_) >= kActivities) {
    return fail("the slot's state is unknown");
  }
  // Sums of damaged times must not overflow.
  const auto bound = []<typename T>(std::string_view /*name*/, T& value) {
    if constexpr (std::is_same_v<T, Seconds>) value %= Seconds{1} << 40;
    if constexpr (std::is_same_v<T, Cause>) value = stored_cause(static_cast<std::int64_t>(value));
  };
  FieldList()(slot, bound);
  return slot;
}

}  // namespace startd::policy
