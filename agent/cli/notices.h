// What keeps jobs from a running node, or may. `status`, `doctor`, `metrics` and `why` all tell these. Pure.
#pragma once

#include <string>
#include <vector>

#include "agent/daemon/control/control_protocol.h"
#include "slots/ads/obstacles.h"

namespace startd::cli {

struct Notice {
  enum class Kind { off, drain, fault, black_hole, start, cron, accounts, pool };

  Kind kind = Kind::fault;
  bool closes = false;  // no job of the pool can start
  std::string heading;  // "DRAINING"
  std::string text;
  std::string remedy;
};

std::string_view to_string(Notice::Kind kind);

// All but those about the pool.
std::vector<Notice> node_notices(const daemon::DaemonStatus& status);
std::vector<Notice> pool_notices(const daemon::DaemonStatus& status);

// The free slots whose START no job can meet.
struct FalseStart {
  std::vector<std::string> slots;
  bool is_everywhere = false;
  slots::Obstacle obstacle;  // of the first
};
FalseStart find_false_start(const daemon::DaemonStatus& status);

// "it ended with status 3: no such mount"
std::string failure_of(const daemon::CronReport& script);
// Null unless a script has printed the attribute.
const daemon::CronReport* script_behind(const daemon::DaemonStatus& status, std::string_view attribute);

}  // namespace startd::cli
