// The programs that make up one run of a job, and when the first may start. Pure.
//
//   PreCmd > the job, again after each checkpoint > PostCmd
//
// Each is one attempt of the job's supervisor, so it is confined like the job and outlives the daemon.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "agent/guard/job_spec.h"
#include "agent/guard/job_status.h"
#include "agent/job/hold.h"
#include "agent/job/life.h"
#include "slots/classad/ad.h"

namespace startd::job {

// Claim records store this.
struct Course {
  enum class Program { main, pre, post };
  enum class Next { end, checkpoint, main, post };

  static Course of(const classad::Ad& job, bool scripts_leave_container = false);
  // After the present program has ended with this status.
  Next next(const classad::Ad& job, int wait_status, const Fate& fate) const;
  // If the present program is a script that did not end as the job demands.
  std::optional<Hold> script_failure(const classad::Ad& job, int wait_status) const;
  // The same, but a script that an eviction or a shutdown has cut short holds no job.
  std::optional<Hold> failure_at(const classad::Ad& job, const guard::JobStatus& ended,
                                 const Fate& fate) const;
  // PreExitCode and the like, if the present program is a script.
  classad::Ad script_attributes(int wait_status) const;
  // Of the present program's processes.
  guard::Survival survival(const classad::Ad& job) const;
  // What tells PostCmd and hooks how the job ended, if it has. `exited` is the status of the whole run.
  std::map<std::string, std::string> variables(const guard::JobStatus* exited = nullptr) const;
  void go_on(Next next, const guard::JobStatus& ended);
  // Whether it was saved or not. A job that was evicted meanwhile is left with its PostCmd.
  void end_checkpoint(const Fate& fate);
  // The status of the present program as that of the whole run.
  guard::JobStatus whole(guard::JobStatus status) const;

  // The ad from which a script's plan is made.
  classad::Ad script_ad(classad::Ad job, const std::string& sandbox) const;

  std::int64_t starts_at = 0;  // while a deferred job waits
  Program program = Program::main;
  int attempt = 1;
  bool has_post = false;
  bool scripts_leave_container = false;
  bool owes_checkpoint = false;  // before the present program starts
  int main_wait_status = 0;      // once PostCmd runs
  int main_pid = 0;              // likewise; it names the core file
  // Of the programs that have ended.
  double start_time = 0;
  double wall_seconds = 0;
  double user_seconds = 0;
  double system_seconds = 0;
  std::int64_t peak_memory_bytes = 0;
};

// Only then could its scripts leave a container: one that the job has not asked for is the site's.
bool has_scripts_and_own_container(const classad::Ad& job);
// The job as if it had asked for no container.
classad::Ad without_container(classad::Ad job);

// By DeferralTime: the seconds from `now` until the job is to start. Fails if that time is bad or missed. It
// may be relative to the present, so a time that was worked out earlier is given as `starts_at`.
Result<std::int64_t> seconds_until_start(const classad::Ad& job, std::int64_t now,
                                         std::int64_t starts_at = 0);

}  // namespace startd::job
