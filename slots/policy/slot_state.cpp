#include "slots/policy/slot_state.h"

#include <algorithm>
#include <limits>

namespace startd::policy {
namespace {

constexpr Seconds kForever = std::numeric_limits<std::int32_t>::max();

std::optional<Seconds> as_seconds(const classad::Value& value) {
  const std::optional<std::int64_t> number = value.integer();
  return number ? std::optional(std::clamp<Seconds>(*number, -1, kForever)) : std::nullopt;
}

Eviction hold_by_policy(const Situation& situation) {
  std::string reason = situation.of_slot("WANT_HOLD_REASON").string().value_or("");
  if (reason.empty()) {
    reason = "The execute node put the job on hold, because its WANT_HOLD was true: " +
             situation.slot.find("WANT_HOLD")->to_string();
  }
  return {reason, Cause::preempt_expression,
          static_cast<int>(situation.of_slot("WANT_HOLD_SUBCODE").integer().value_or(0))};
}

Eviction eviction_for_challenger(const Situation& situation) {
  const bool outranked = situation.of_slot("PreemptingRank").real().value_or(0) >
                         situation.of_slot("CurrentRank").real().value_or(0);
  return {"the slot was matched to a preferred job", outranked ? Cause::higher_rank : Cause::better_priority};
}

}  // namespace

void SlotState::enter(State state, Activity activity, Seconds now) {
  if (state == state_ && activity == activity_) return;
  job_times_ = up_to(now, job_times_);
  claim_times_ = up_to(now, claim_times_);
  time_spent_[static_cast<std::size_t>(state_)][static_cast<std::size_t>(activity_)] +=
      now - entered_activity_;
  if (state != state_) entered_state_ = now;
  entered_activity_ = now;
  state_ = state;
  activity_ = activity;
}

SlotState::RunTimes SlotState::up_to(Seconds now, RunTimes times) const {
  if (has_job_)
    (activity_ == Activity::suspended ? times.suspended : times.running) += now - entered_activity_;
  return times;
}

void SlotState::begin_claim(Seconds now, bool while_draining) {
  enter(State::claimed, Activity::idle, now);
  claim_start_ = now;
  accepted_while_draining_ = while_draining;
}

void SlotState::end_claim(Seconds now) {
  enter(State::unclaimed, Activity::idle, now);
  const auto time_spent = time_spent_;
  *this = SlotState(now);
  time_spent_ = time_spent;
}

void SlotState::begin_job(const Situation& situation) {
  enter(State::claimed, Activity::busy, situation.now.uptime);
  has_job_ = true;
  job_start_ = situation.now.uptime;
  job_times_ = {};
  ++jobs_started_;
  pledged_vacate_time_ =
      std::max<Seconds>(as_seconds(situation.of_slot("MachineMaxVacateTime")).value_or(0), 0);
}

void SlotState::end_job(Seconds now) {
  if (state_ == State::claimed) enter(State::claimed, Activity::idle, now);
  has_job_ = false;
  suspended_by_user_ = false;
}

void SlotState::retire(Eviction why, bool peacefully) {
  if (!is_claimed()) return;
  retired_because_ = std::move(why);
  peaceful_ = peacefully;
}

void SlotState::vacate(const Situation& situation, Eviction why) {
  if (state_ != State::claimed) return;
  eviction_ = std::move(why);
  kill_time_ = situation.now.uptime + vacate_time(situation);
  enter(State::preempting, Activity::vacating, situation.now.uptime);
}

void SlotState::kill(Seconds now, Eviction why) {
  if (!is_claimed()) return;
  if (state_ == State::claimed) eviction_ = std::move(why);
  enter(State::preempting, Activity::killing, now);
}

void SlotState::suspend(Seconds now) {
  if (state_ != State::claimed || !has_job_) return;
  suspended_by_user_ = true;
  enter(State::claimed, Activity::suspended, now);
}

void SlotState::resume(Seconds now) {
  suspended_by_user_ = false;
  if (activity_ == Activity::suspended) enter(State::claimed, Activity::busy, now);
}

bool SlotState::advance(const Situation& situation) {
  const std::pair before(state_, activity_);
  if (!situation.drain) accepted_while_draining_ = false;
  if (!is_claimed()) {
    advance_unclaimed(situation);
  } else if (state_ == State::claimed && has_job_) {
    advance_job(situation);
  } else if (state_ == State::claimed) {
    if (std::optional<Eviction> why = reason_to_close(situation)) vacate(situation, *std::move(why));
  } else if (has_job_ && (situation.now.uptime >= kill_time_ || situation.demands("KILL"))) {
    enter(State::preempting, Activity::killing, situation.now.uptime);
  }
  return before != std::pair(state_, activity_);
}

void SlotState::advance_unclaimed(const Situation& situation) {
  const Seconds now = situation.now.uptime;
  if (situation.drain)
    return enter(State::drained, situation.drain->complete ? Activity::idle : Activity::retiring, now);
  enter(situation.holds("IS_OWNER") ? State::owner : State::unclaimed, Activity::idle, now);
}

void SlotState::advance_job(const Situation& situation) {
  const bool suspended = activity_ == Activity::suspended;
  const bool wants_suspend = situation.demands("WANT_SUSPEND");
  // As in HTCondor, a slot that prefers to suspend looks at PREEMPT only once it has done so.
  if ((suspended || !wants_suspend) && situation.demands("PREEMPT")) preempt_was_true_ = true;

  std::optional<Eviction> retiring = reason_to_retire(situation);
  if (retiring && retirement_is_over(situation)) return preempt_by_policy(situation, *std::move(retiring));

  const bool frozen = suspended ? suspended_by_user_ || !situation.demands("CONTINUE")
                                : wants_suspend && situation.holds("SUSPEND");
  const Activity running = retiring ? Activity::retiring : Activity::busy;
  enter(State::claimed, frozen ? Activity::suspended : running, situation.now.uptime);
}

void SlotState::preempt_by_policy(const Situation& situation, Eviction why) {
  if (situation.demands("PREEMPT")) preempt_was_true_ = true;
  if (preempt_was_true_ && !situation.holds("WANT_VACATE")) {
    kill(situation.now.uptime, std::move(why));
  } else {
    vacate(situation, std::move(why));
  }
  if (preempt_was_true_ && situation.holds("WANT_HOLD")) eviction_ = hold_by_policy(situation);
}

std::optional<Eviction> SlotState::reason_to_retire(const Situation& situation) const {
  if (preempt_was_true_)
    return Eviction{"the node's PREEMPT expression became true", Cause::preempt_expression};
  if (!retired_because_.reason.empty()) return retired_because_;
  if (situation.challenged) return eviction_for_challenger(situation);
  if (situation.drain && (!accepted_while_draining_ || situation.drain->complete))
    return Eviction{"the node is draining", Cause::drain};
  return std::nullopt;
}

std::optional<Eviction> SlotState::reason_to_close(const Situation& situation) const {
  if (state_ == State::preempting) return eviction_;
  if (std::optional<Eviction> why = reason_to_retire(situation)) return why;
  if (situation.exempt) return std::nullopt;
  if (!situation.uninformed && situation.of_slot("Start").boolean() == false)
    return Eviction{"the node's START expression is false"};
  const Seconds worklife = as_seconds(situation.of_slot("CLAIM_WORKLIFE")).value_or(-1);
  if (jobs_started_ > 0 && worklife >= 0 && situation.now.uptime - claim_start_ >= worklife) {
    return Eviction{"CLAIM_WORKLIFE is over"};
  }
  return std::nullopt;
}

std::optional<Seconds> SlotState::kill_time() const {
  return activity_ == Activity::vacating && has_job_ ? std::optional(kill_time_) : std::nullopt;
}

Seconds SlotState::job_run_time(Seconds now) const { return has_job_ ? up_to(now, job_times_).running : 0; }

Seconds SlotState::retirement_left(const Situation& situation) const {
  if (!has_job_) return 0;
  if (situation.exempt) return kForever;
  Seconds limit = as_seconds(situation.of_slot("MaxJobRetirementTime")).value_or(0);
  // A policy says -1 of a job that has to go whatever else was promised.
  if (peaceful_ && limit != -1) limit = kForever;
  limit = std::min(limit, as_seconds(situation.of_job("MaxJobRetirementTime")).value_or(limit));
  return std::max<Seconds>(limit - job_run_time(situation.now.uptime), 0);
}

Seconds SlotState::retirement_granted(const Situation& situation) const {
  const Seconds left = retirement_left(situation);
  if (!situation.drain) return left;
  if (!situation.drain->evicts) {
    const bool has_other_reason =
        preempt_was_true_ || !retired_because_.reason.empty() || situation.challenged;
    return has_other_reason ? left : kForever;
  }
  if (accepted_while_draining_) return std::min(left, situation.drain->retirement_left);
  // Evicting this job gains nothing while the drain waits for another.
  return left > 0 && !preempt_was_true_ ? std::max(left, situation.drain->retirement_left) : left;
}

bool SlotState::retirement_is_over(const Situation& situation) const {
  const Seconds left = retirement_granted(situation);
  // The time to vacate is part of the retirement.
  return left <= vacate_time(situation) && (left < kForever || !situation.drain || situation.drain->evicts);
}

Seconds SlotState::vacate_time(const Situation& situation) const {
  if (!has_job_) return 0;
  std::optional<Seconds> wanted = as_seconds(situation.of_job("JobMaxVacateTime"));
  if (!wanted) wanted = as_seconds(situation.of_job("KillSigTimeout"));
  if (!wanted) return pledged_vacate_time_;
  return std::clamp<Seconds>(*wanted, 0, std::max(pledged_vacate_time_, retirement_left(situation)));
}

}  // namespace startd::policy
