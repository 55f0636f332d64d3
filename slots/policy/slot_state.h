// One slot's state and activity, as HTCondor's startd moves through them.
//
// It only decides. The owner of a SlotState makes the job follow: frozen while Suspended, signalled while
// Vacating, killed while Killing; and ends the claim once claim_is_over().
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "probes/base/fields.h"
#include "slots/policy/eviction.h"
#include "slots/policy/situation.h"

namespace startd::policy {

// Claim records store these numbers: add only at the end.
enum class State { owner, unclaimed, claimed, preempting, drained };
enum class Activity { idle, busy, suspended, retiring, vacating, killing };

std::string_view to_string(State state);
std::string_view to_string(Activity activity);

class SlotState {
 public:
  explicit SlotState(Seconds now) : entered_state_(now), entered_activity_(now) {}
  static Result<SlotState> from_fields(const Fields& fields);
  Fields to_fields() const;

  State state() const { return state_; }
  Activity activity() const { return activity_; }
  bool has_job() const { return has_job_; }
  bool claim_is_over() const { return state_ == State::preempting && !has_job_; }
  bool accepted_while_draining() const { return accepted_while_draining_; }
  // Why the slot is Preempting.
  const Eviction& eviction() const { return eviction_; }

  void begin_claim(Seconds now, bool while_draining);
  void end_claim(Seconds now);
  void begin_job(const Situation& situation);
  void end_job(Seconds now);

  // Orders from outside the policy. They do nothing to a slot without a claim.
  // The claim takes no more jobs. A peaceful retirement lets the running one finish.
  void retire(Eviction why, bool peacefully);
  void vacate(const Situation& situation, Eviction why);
  void kill(Seconds now, Eviction why);
  // By condor_suspend and condor_continue. The policy does not undo the first.
  void suspend(Seconds now);
  void resume(Seconds now);

  // Applies the policy once. True if the state or the activity changed.
  bool advance(const Situation& situation);
  // The uptime at which a vacating job is killed.
  std::optional<Seconds> kill_time() const;

  // Why the claim would take no further job, if it would not.
  std::optional<Eviction> reason_to_close(const Situation& situation) const;
  Seconds job_run_time(Seconds now) const;
  // What is left of the running job's MaxJobRetirementTime.
  Seconds retirement_left(const Situation& situation) const;
  // The same, as a drain lengthens or shortens it.
  Seconds retirement_granted(const Situation& situation) const;
  // Whether the job would be evicted at once if its slot were wanted.
  bool retirement_is_over(const Situation& situation) const;
  // MachineMaxVacateTime when the running job started.
  Seconds pledged_vacate_time() const { return pledged_vacate_time_; }
  // How long the running job may take to stop.
  Seconds vacate_time(const Situation& situation) const;

  // State, Activity, and the times spent in them.
  void publish(classad::Ad& ad, const Moment& now) const;

 private:
  static constexpr std::size_t kStates = 5;
  static constexpr std::size_t kActivities = 6;

  struct FieldList;
  struct RunTimes {
    Seconds running = 0;
    Seconds suspended = 0;
  };

  void enter(State state, Activity activity, Seconds now);
  void advance_unclaimed(const Situation& situation);
  void advance_job(const Situation& situation);
  void preempt_by_policy(const Situation& situation, Eviction why);
  std::optional<Eviction> reason_to_retire(const Situation& situation) const;
  RunTimes up_to(Seconds now, RunTimes times) const;
  bool is_claimed() const { return state_ == State::claimed || state_ == State::preempting; }

  State state_ = State::unclaimed;
  Activity activity_ = Activity::idle;
  Seconds entered_state_;
  Seconds entered_activity_;
  std::array<std::array<Seconds, kActivities>, kStates> time_spent_{};

  Seconds claim_start_ = 0;
  RunTimes claim_times_;  // like job_times_, up to entered_activity_
  std::int64_t jobs_started_ = 0;
  bool accepted_while_draining_ = false;
  Eviction retired_because_;  // without a reason unless the claim is closed for good
  bool peaceful_ = false;
  bool preempt_was_true_ = false;
  Eviction eviction_;
  Seconds kill_time_ = 0;

  bool has_job_ = false;
  Seconds job_start_ = 0;
  RunTimes job_times_;
  Seconds pledged_vacate_time_ = 0;
  bool suspended_by_user_ = false;
};

}  // namespace startd::policy
