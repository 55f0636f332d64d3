// Notices a node on which the jobs of several owners fail within seconds, one after another. Pure.
//
// Such a node is always free, so it would take a pool's whole queue. Only the owners whose jobs have failed
// are slowed: if their jobs are to blame after all, nobody else waits.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "agent/job/ending.h"
#include "slots/policy/moment.h"

namespace startd::job {

// Times are uptimes.
class BlackHole {
 public:
  static constexpr policy::Seconds kQuickSeconds = 10;

  // Whether a broken node could end a job in this way.
  static bool could_cause(const Ending& ending);

  // Of a job that lasted less than kQuickSeconds.
  void note_failure(const std::string& owner, policy::Seconds now);
  // A job that came at this time has succeeded, or has lasted.
  void note_sound_job(policy::Seconds came);
  void forget_if_quiet(policy::Seconds now);
  // After one claim, a slowed owner waits again.
  void note_claim(const std::string& owner);
  void end_pause();

  bool is_suspected() const { return is_suspected_; }
  const std::set<std::string>& paused_owners() const { return paused_; }
  policy::Seconds pause() const { return pause_; }
  // "7 jobs of 2 owners have failed within seconds, one after another"
  std::string describe() const;

 private:
  std::map<std::string, std::int64_t> failures_;  // by owner
  std::int64_t total_ = 0;
  policy::Seconds first_at_ = 0;
  policy::Seconds last_at_ = 0;
  bool is_suspected_ = false;
  std::set<std::string> paused_;
  policy::Seconds pause_ = kQuickSeconds;
};

}  // namespace startd::job
