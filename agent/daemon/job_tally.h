// What has become of jobs since the daemon started: counts for the metrics, and the latest mishaps.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>

#include "agent/daemon/control/control_protocol.h"
#include "agent/job/ending.h"

namespace startd::daemon {

class JobTally {
 public:
  // `entry` is the history's.
  void note_end(const classad::Ad& entry, const job::Ending& ending);
  // Of a claim or an activation. `message` is for administrators only.
  void note_refusal(const classad::Ad& job, const std::string& slot, const std::string& message);
  void note_transfer(bool is_input, std::int64_t bytes);
  void report(DaemonStatus& status, bool to_administrator) const;

 private:
  std::map<std::pair<job::Outcome, std::string_view>, std::int64_t> ends_;
  std::deque<classad::Ad> mishaps_;
  std::deque<classad::Ad> refusals_;
  double input_bytes_ = 0;
  double output_bytes_ = 0;
};

}  // namespace startd::daemon
