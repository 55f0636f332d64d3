#include "agent/job/life.h"

#include <utility>

namespace startd::job {
namespace {

using Stage = Life::Stage;

class Transition {
 public:
  explicit Transition(Life& life) : life_(life), fate_(life.fate) {}

  std::vector<Effect> take(const Event& event) && {
    if (life_.stage == Stage::over) return {};
    apply(event);
    if (life_.stage == Stage::ended) wrap_up();
    return std::move(effects_);
  }

 private:
  void apply(const Event& event) {
    using enum Event::Kind;
    switch (event.kind) {
      case described: return step(Stage::preparing, Stage::fetching, Effect::fetch_input);
      case input_done: return step(Stage::fetching, Stage::placing, Effect::await_cpus);
      case placed:
        if (life_.stage == Stage::placing) life_.was_started = true;
        return step(Stage::placing, Stage::starting, Effect::start);
      case seen_running:
      case seen_suspended: return see_running(event.kind == seen_suspended);
      case exited: return see_exit(event.failure);
      case not_started: return see_no_process(event.failure);
      case program_ended: return see_program_end();
      case rested:
        if (fate_.stop != Stop::none && !life_.is_past_main) return step(Stage::resting, Stage::ended);
        return step(Stage::resting, Stage::starting, Effect::start);
      case closed: return step(Stage::closing, Stage::ended);
      case flushed:
        if (life_.stage == Stage::flushing) life_.owes_streams = false;
        return step(Stage::flushing, Stage::ended);
      case output_done:
        if (life_.stage == Stage::sending) life_.output_is_sent = true;
        return step(Stage::sending, Stage::ended);
      case output_cut: return step(Stage::sending, Stage::pausing, Effect::pause);
      case pause_over: return step(Stage::pausing, Stage::ended);
      case reported:
        if (life_.stage == Stage::reporting) life_.was_reported = true;
        return step(Stage::reporting, Stage::over, Effect::finish);
      case failed: return fail(event.failure);
      case stop_ordered: return stop(event.order, event.failure);
      case deactivated:
        // A report that crossed this on its way is awaited. A shadow that cannot answer it tries to
        // reconnect.
        // By the record, a restarted daemon limits a PostCmd that no stop has reached.
        if (std::exchange(fate_.may_reconnect, false) && runs_post_script())
          effects_.push_back(Effect::store);
        if (life_.shadow != Life::Shadow::present) abandon();
        return;
      case abandoned: return abandon();
      case shadow_lost: return lose_shadow();
      case shadow_back: return regain_shadow();
      case supervisor_lost: return lose_supervisor(event.failure);
    }
  }

  void step(Stage from, Stage to, std::optional<Effect> effect = std::nullopt) {
    if (life_.stage != from) return;
    life_.stage = to;
    if (effect) effects_.push_back(*effect);
  }

  void see_running(bool is_suspended) {
    if (!life_.may_have_processes()) return;
    if (std::exchange(life_.stage, Stage::running) != Stage::running)
      effects_.push_back(Effect::announce_start);
    life_.is_suspended = is_suspended;
  }

  void see_exit(const std::optional<Hold>& failure) {
    if (!life_.may_have_processes()) return;
    see_running(life_.is_suspended);
    life_.has_exited = true;
    effects_.push_back(Effect::announce_exit);
    see_no_process(failure);
  }

  void see_program_end() {
    if (!life_.may_have_processes()) return;
    see_running(life_.is_suspended);
    if (life_.shadow == Life::Shadow::gone || fate_.stop == Stop::kill || fate_.failure)
      return see_no_process({});
    life_.stage = Stage::resting;
    effects_.insert(effects_.end(), {Effect::cancel_task, Effect::rest});
  }

  void see_no_process(const std::optional<Hold>& failure) {
    if (life_.may_have_processes()) life_.stage = Stage::ended;
    fail(failure);
  }

  void fail(const std::optional<Hold>& failure) {
    if (!failure || life_.stage == Stage::reporting) return;
    if (fate_.failure) return step(Stage::resting, Stage::ended, Effect::cancel_task);
    fate_.failure = failure;
    cut_short();
  }

  void stop(const Event::Order& order, const std::optional<Hold>& hold) {
    if (life_.stage == Stage::reporting || order.how <= fate_.stop) return;
    // A job that has ended by itself keeps its result, unless there is no time left to deliver it.
    const bool may_have_exited = life_.has_exited || life_.is_past_main || life_.stage == Stage::restored;
    if (may_have_exited && order.how == Stop::graceful) {
      if (runs_post_script()) effects_.push_back(Effect::thaw);
      return;
    }
    if (std::exchange(fate_.stop, order.how) == Stop::none) {
      fate_.stopped_because = order.why;
      fate_.wants_final_output = order.wants_final_output;
    }
    if (!fate_.failure) fate_.failure = hold;
    if (order.how == Stop::kill && life_.shadow == Life::Shadow::awaited) return abandon();
    // A checkpoint that is on its way has the vacate time to arrive.
    if (order.how == Stop::graceful && life_.stage == Stage::resting) {
      effects_.insert(effects_.end(), {Effect::store, Effect::thaw});
      return;
    }
    cut_short(order.how == Stop::kill ? Effect::kill : Effect::send_signal);
  }

  bool runs_post_script() const { return life_.is_past_main && life_.may_have_processes(); }

  void abandon() {
    if (std::exchange(life_.shadow, Life::Shadow::gone) == Life::Shadow::gone) return;
    effects_.push_back(Effect::drop_shadow);
    cut_short();
  }

  void lose_shadow() {
    if (life_.shadow == Life::Shadow::gone) return;
    const bool has_work_to_lose = life_.was_started || life_.waits_for_its_time();
    if (!has_work_to_lose || !fate_.may_reconnect || fate_.stop == Stop::kill || !worth_awaiting_shadow())
      return abandon();
    life_.shadow = Life::Shadow::awaited;
    effects_.insert(effects_.end(), {Effect::drop_shadow, Effect::await_shadow});
    begin_task_anew();
  }

  void regain_shadow() {
    if (life_.shadow == Life::Shadow::gone) return;
    life_.shadow = Life::Shadow::present;
    life_.output_is_sent = false;  // the new shadow may not know where the files went
    if (life_.stage == Stage::running || life_.stage == Stage::resting || life_.has_exited)
      effects_.push_back(Effect::announce_start);
    begin_task_anew();
  }

  void lose_supervisor(const std::optional<Hold>& failure) {
    life_.has_supervisor = false;
    if (!life_.output_is_sent) see_no_process(failure);
    if (life_.shadow == Life::Shadow::awaited && !worth_awaiting_shadow()) abandon();
  }

  bool worth_awaiting_shadow() const { return life_.has_supervisor || life_.is_suspended; }

  // The record comes first, or a restarted daemon would take death by our signal for the job's own result.
  void cut_short(Effect how = Effect::kill) {
    if (life_.was_started) effects_.push_back(Effect::store);
    if (life_.may_have_processes()) effects_.push_back(how);
    leave_task();
  }

  // For another shadow, or for none.
  void begin_task_anew() {
    if (life_.stage < Stage::starting) return;  // a deferred job keeps its time
    if (life_.stage != Stage::resting) return leave_task();
    effects_.insert(effects_.end(), {Effect::cancel_task, Effect::rest});
  }

  void leave_task() {
    if (life_.may_have_processes() || life_.stage == Stage::ended || life_.stage == Stage::closing) return;
    life_.stage = Stage::ended;
    effects_.push_back(Effect::cancel_task);
  }

  // Does the next thing that is left once no process is.
  void wrap_up() {
    if (std::exchange(life_.may_have_survivors, false) && life_.has_supervisor)
      effects_.push_back(Effect::kill);
    if (std::exchange(life_.owes_exit_hook, false) && life_.has_supervisor)
      return step(Stage::ended, Stage::closing, Effect::run_exit_hook);
    if (life_.shadow == Life::Shadow::gone) return step(Stage::ended, Stage::over, Effect::finish);
    if (life_.shadow == Life::Shadow::awaited) return;
    if (life_.owes_streams) return step(Stage::ended, Stage::flushing, Effect::flush_streams);
    // A schedd never starts a job again whose shadow exits while it is Suspended (check_zombie, 23.9.6).
    if (std::exchange(life_.is_suspended, false)) effects_.push_back(Effect::announce_resumption);
    if (fate_.failure) return step(Stage::ended, Stage::reporting, Effect::report_failure);
    if (life_.has_exited && fate_.stop != Stop::kill && !life_.output_is_sent)
      return step(Stage::ended, Stage::sending, Effect::send_output);
    step(Stage::ended, Stage::reporting, Effect::report_exit);
  }

  Life& life_;
  Fate& fate_;
  std::vector<Effect> effects_;
};

}  // namespace

std::vector<Effect> advance(Life& life, const Event& event) { return Transition(life).take(event); }

Life restored_life(Fate fate) {
  return {.stage = Stage::restored,
          .shadow = Life::Shadow::awaited,
          .fate = std::move(fate),
          .is_restored = true,
          .was_started = true};
}

Life restored_deferral() {
  return {
      .stage = Stage::fetching, .shadow = Life::Shadow::awaited, .is_deferred = true, .is_restored = true};
}

std::vector<Effect> effects_of_restoring(const Life& life) {
  const bool is_doomed = life.fate.stop == Stop::kill || (life.fate.failure && life.fate.stop == Stop::none);
  if (is_doomed) return {Effect::kill, Effect::await_shadow};
  return {Effect::await_shadow};
}

}  // namespace startd::job
