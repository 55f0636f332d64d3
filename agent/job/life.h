// A pool job's life, from the shadow's first word to its last. Pure: advance() takes an event, changes the
// state and names the effects. agent/daemon/claims/activation.cpp carries them out.
//
//   preparing > fetching > placing > starting > running > ended > sending > reporting > over
//                                    restored >             ^-- pausing <-'
//
// A job of several programs (running/course.h) goes from `running` through `resting` to `starting` again. One
// with an exit hook goes from `ended` through `closing` and back, and one with streams through `flushing`.
// Whatever cuts a job short leads to `ended`, once none of its processes is left.
#pragma once

#include <optional>
#include <vector>

#include "agent/job/hold.h"
#include "slots/policy/eviction.h"

namespace startd::job {

// Claim records store these numbers.
enum class Stop { none, graceful, kill };

// What has been decided about a job. Its claim's record keeps this; the supervisor knows the rest.
struct Fate {
  Stop stop = Stop::none;
  policy::Eviction stopped_because;
  bool wants_final_output = false;  // condor_rm -transfer
  std::optional<Hold> failure;      // for the shadow, in place of the job's exit
  bool may_reconnect = false;
};

struct Life {
  enum class Stage {
    preparing,  // awaits the job's ad
    fetching,   // its sandbox and input
    placing,    // awaits its CPUs, which other jobs may be leaving
    starting,
    restored,  // by a new daemon, which awaits the supervisor's first status
    running,
    resting,   // between two of its programs
    closing,   // in its exit hook
    flushing,  // its streams
    ended,     // awaits its shadow, without which nothing is left to do
    sending,   // its output
    pausing,   // before it sends that again
    reporting,
    over,
  };
  enum class Shadow { present, awaited, gone };

  bool may_have_processes() const {
    return stage == Stage::starting || stage == Stage::restored || stage == Stage::running;
  }
  // A daemon that starts now would have something to take over.
  bool is_worth_storing() const { return was_started && stage != Stage::over && shadow != Shadow::gone; }
  // Such a daemon would take this over too.
  bool waits_for_its_time() const {
    return is_deferred && (stage == Stage::fetching || stage == Stage::placing);
  }
  // A shadow may reconnect to it.
  bool can_be_rejoined() const {
    return (was_started || is_deferred) && stage != Stage::over && shadow != Shadow::gone;
  }

  Stage stage = Stage::preparing;
  Shadow shadow = Shadow::present;
  Fate fate = {.may_reconnect = true};
  bool is_deferred = false;         // it has had to wait, with its input, for its DeferralTime
  bool is_restored = false;         // an earlier daemon began it
  bool was_started = false;         // its supervisor was told to start it
  bool is_suspended = false;        // as far as the shadow knows
  bool is_past_main = false;        // its own program has ended, and PostCmd runs or is next
  bool has_exited = false;          // and so has a wait status
  bool may_have_survivors = false;  // processes that outlive a program, for a next one that may never come
  bool owes_exit_hook = false;
  bool owes_streams = false;  // some of their bytes may not have reached the shadow
  bool output_is_sent = false;
  bool was_reported = false;
  bool has_supervisor = true;
};

struct Event {
  enum class Kind {
    described,
    input_done,
    placed,
    seen_running,
    seen_suspended,
    exited,         // perhaps with a failure
    not_started,    // with a failure
    program_ended,  // and another is to follow
    rested,
    closed,
    flushed,
    output_done,
    output_cut,
    pause_over,
    reported,
    failed,        // with a failure
    stop_ordered,  // with `order`; a failure is reported in place of the eviction
    deactivated,   // the shadow will not come back once it has gone
    abandoned,     // the job is to end, and nobody to be told
    shadow_lost,
    shadow_back,
    supervisor_lost,  // with a failure
  };
  struct Order {
    Stop how = Stop::none;
    policy::Eviction why;
    bool wants_final_output = false;
  };

  Kind kind;
  std::optional<Hold> failure = {};
  Order order = {};
};

enum class Effect {
  fetch_input,    // answered by input_done or failed
  await_cpus,     // placed
  start,          // stores the record first; seen_running, exited or not_started
  rest,           // rested or failed
  run_exit_hook,  // closed
  flush_streams,  // flushed or failed
  announce_start,
  announce_resumption,
  announce_exit,
  store,
  send_signal,
  thaw,
  kill,
  cancel_task,  // whichever was begun last: its answer must not come
  send_output,  // output_done, output_cut or failed
  pause,        // pause_over
  report_exit,  // reported, like the next
  report_failure,
  drop_shadow,
  await_shadow,  // shadow_back or abandoned
  finish,
};

std::vector<Effect> advance(Life& life, const Event& event);
// `fate` is from the record.
Life restored_life(Fate fate);
Life restored_deferral();
// What the last daemon may have stored, and then not lived to do.
std::vector<Effect> effects_of_restoring(const Life& life);

}  // namespace startd::job
