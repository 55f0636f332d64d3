// What holds for all slots at once: drains, shutdowns, faults, and counters.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "agent/daemon/job_tally.h"
#include "agent/daemon/statistics.h"
#include "agent/daemon/store/standing_orders.h"
#include "slots/policy/moment.h"

namespace startd::daemon {

struct NodeCounters {
  std::int64_t claim_requests = 0;
  std::int64_t activation_requests = 0;
  std::int64_t job_starts = 0;
  std::int64_t rank_preemptions = 0;
  std::int64_t priority_preemptions = 0;
};

// In the order in which their faults are told.
enum class FaultSource { run_folder, configuration, folders, trial };

// After a user's name in UsersWithoutAccount, for the jobs with run_as_owner = false.
inline constexpr std::string_view kNotAsOwner = " (not as owner)";

struct NodeStatus {
  // Whether new claims are possible at all.
  bool is_open() const { return !stopping && fault.empty() && (!drain || drain->start || drain->until); }
  void note_job_gap(double seconds);
  void publish(classad::Ad& ad) const;
  // For a slot without a claim.
  void turn_away_paused_users(classad::Ad& ad) const;

  std::string address;  // empty without a pool
  std::optional<ActiveDrain> drain;
  policy::Seconds last_drain_start = 0;
  policy::Seconds last_drain_stop = 0;
  bool stopping = false;
  std::string stopping_because;  // "switched off by ..."
  std::string fault;             // why the node cannot run jobs; empty if it can
  std::vector<std::string> users_without_account;
  std::string black_hole;  // why the node may be one; empty if it is not suspected
  std::vector<std::string> paused_users;
  classad::Ad runtimes;  // HasDocker and the like
  NodeCounters counters;
  JobStatistics jobs;
  JobTally tally;
  OwnUsage own_usage;
  std::optional<double> job_gap_seconds;
};

}  // namespace startd::daemon
