#include "agent/daemon/claims/intake_brake.h"

#include "agent/daemon/clock.h"
#include "probes/base/log.h"

namespace startd::daemon {
namespace {

constexpr std::chrono::seconds kBrakeLookInterval{5};

}  // namespace

void IntakeBrake::note_claim(const classad::Ad& job) {
  if (!black_hole_.is_suspected()) return;
  black_hole_.note_claim(job.string("User").value_or(""));
  follow();
}

void IntakeBrake::note_use(const Slot& slot, const guard::Usage& usage) {
  if (usage.wall_seconds >= job::BlackHole::kQuickSeconds) note_sound(slot);
}

void IntakeBrake::note_sound(const Slot& slot) {
  const policy::Seconds uptime = now().uptime;
  black_hole_.note_sound_job(uptime - slot.state.job_run_time(uptime));
  follow();
}

void IntakeBrake::note_end(Slot& slot, const job::Ending& ending, const guard::JobStatus* status) {
  if (ending.outcome == job::Outcome::succeeded) return note_sound(slot);
  const policy::Seconds uptime = now().uptime;
  const double lasted =
      status != nullptr ? status->usage.wall_seconds : static_cast<double>(slot.state.job_run_time(uptime));
  if (lasted >= job::BlackHole::kQuickSeconds || !job::BlackHole::could_cause(ending)) return;

  black_hole_.note_failure(slot.tenant->job_ad().string("User").value_or(""), uptime);
  if (black_hole_.is_suspected()) {
    // Or the schedd would send job after job on this claim.
    slot.state.retire(
        {"jobs fail here within seconds, so the node takes them slowly", policy::Cause::node_fault}, true);
    table_.touch(slot, Change::urgent);
    test_node_();
  }
  follow();
}

void IntakeBrake::release() {
  black_hole_ = {};
  follow();
}

// A job that lasts is the proof that the node works, and is otherwise heard from only every few minutes.
void IntakeBrake::look_at_jobs() {
  next_look_.restart(kBrakeLookInterval);
  for (auto& [name, slot] : table_.slots()) {
    if (slot.tenant) slot.tenant->sample();
  }
  black_hole_.forget_if_quiet(now().uptime);
  follow();
}

void IntakeBrake::follow() {
  NodeStatus& status = table_.status();
  const bool was_suspected = !status.black_hole.empty();
  if (!was_suspected && !black_hole_.is_suspected()) return;
  const std::string suspicion = black_hole_.is_suspected() ? black_hole_.describe() : "";
  const std::vector paused(black_hole_.paused_owners().begin(), black_hole_.paused_owners().end());
  if (suspicion == status.black_hole && paused == status.paused_users) return;
  status.black_hole = suspicion;
  status.paused_users = paused;
  table_.touch_all(Change::urgent);
  if (!black_hole_.is_suspected()) {
    log::info("the node takes every owner's jobs at full speed again");
    pause_ = {};
    next_look_ = {};
  } else if (!was_suspected) {
    log::warning("the node may be a black hole: {}; it tests itself, and takes these owners' jobs slowly",
                 status.black_hole);
    next_look_ = loop::Timer(loop_, kBrakeLookInterval, [this] { look_at_jobs(); });
  }
  if (!status.paused_users.empty() && !pause_.pending()) {
    pause_ = loop::Timer(loop_, std::chrono::seconds(black_hole_.pause()), [this] {
      black_hole_.end_pause();
      follow();
    });
  }
}

}  // namespace startd::daemon
