// A SlotState as names, as ad attributes and as stored fields.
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

Fields SlotState::to_fields() const {
  Fields fields;
  fields.add_integer("state", static_cast<int>(state_))
      .add_integer("activity", static_cast<int>(activity_))
      .add_integer("entered_state", entered_state_)
      .add_integer("entered_activity", entered_activity_)
      .add_integer("claim_start", claim_start_)
      .add_integer("claim_running", claim_times_.running)
      .add_integer("claim_suspended", claim_times_.suspended)
      .add_integer("jobs_started", jobs_started_)
      .add_flag("accepted_while_draining", accepted_while_draining_)
      .add("retired_because", retired_because_.reason)
      .add_integer("retired_cause", static_cast<int>(retired_because_.cause))
      .add_flag("peaceful", peaceful_)
      .add_flag("preempt_was_true", preempt_was_true_)
      .add("eviction_reason", eviction_.reason)
      .add_integer("eviction_cause", static_cast<int>(eviction_.cause))
      .add_integer("kill_time", kill_time_)
      .add_flag("has_job", has_job_)
      .add_integer("job_start", job_start_)
      .add_integer("job_running", job_times_.running)
      .add_integer("job_suspended", job_times_.suspended)
      .add_integer("pledged_vacate_time", pledged_vacate_time_)
      .add_flag("suspended_by_user", suspended_by_user_);
  if (eviction_.hold_subcode) fields.add_integer("hold_subcode", *eviction_.hold_subcode);
  return fields;
}

Result<SlotState> SlotState::from_fields(const Fields& fields) {
  // The bound keeps sums of damaged values from overflowing.
  const auto number = [&fields](std::string_view name) {
    return fields.integer(name).value_or(0) % (Seconds{1} << 40);
  };
  const auto state = static_cast<std::size_t>(fields.integer("state").value_or(-1));
  const auto activity = static_cast<std::size_t>(fields.integer("activity").value_or(-1));
  if (state >= kStates || activity >= kActivities) return fail("the slot's state is unknown");

  SlotState result(number("entered_state"));
  result.state_ = static_cast<State>(state);
  result.activity_ = static_cast<Activity>(activity);
  result.entered_activity_ = number("entered_activity");
  result.claim_start_ = number("claim_start");
  result.claim_times_ = {number("claim_running"), number("claim_suspended")};
  result.jobs_started_ = number("jobs_started");
  result.accepted_while_draining_ = fields.flag("accepted_while_draining");
  result.retired_because_ = {fields.text("retired_because"), stored_cause(fields.integer("retired_cause"))};
  result.peaceful_ = fields.flag("peaceful");
  result.preempt_was_true_ = fields.flag("preempt_was_true");
  result.eviction_ = {fields.text("eviction_reason"), stored_cause(fields.integer("eviction_cause"))};
  if (fields.has("hold_subcode")) result.eviction_.hold_subcode = static_cast<int>(number("hold_subcode"));
  result.kill_time_ = number("kill_time");
  result.has_job_ = fields.flag("has_job");
  result.job_start_ = number("job_start");
  result.job_times_ = {number("job_running"), number("job_suspended")};
  result.pledged_vacate_time_ = number("pledged_vacate_time");
  result.suspended_by_user_ = fields.flag("suspended_by_user");
  return result;
}

}  // namespace startd::policy
