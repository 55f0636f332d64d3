// Whether the node can run pool jobs, as trial jobs prove, and what follows from each verdict on a failed
// job.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <set>
#include <string>

#include "agent/daemon/claims/intake_brake.h"
#include "agent/daemon/claims/runtime_trials.h"
#include "agent/job/blame.h"

namespace startd::daemon {

class NodeHealth {
 public:
  NodeHealth(Services& services, SlotTable& table, std::function<void()> first_result);

  // At the start, and after a reconfiguration.
  void prove();
  bool has_result() const { return has_result_; }

  // Acts on a verdict, and gives what the job's shadow is to be told.
  job::Hold enforce(const job::Verdict& verdict, const classad::Ad& job, const slots::Allocation& slot);
  void note_success() { suspects_.note_success(); }
  // The node stays open unless the trial that this starts fails.
  void suspect_node();
  IntakeBrake& brake() { return brake_; }

 private:
  void try_next();
  void on_result(const Result<>& outcome);
  void turn_away(const std::string& user);
  void publish_unknown_users();

  Services& services_;
  SlotTable& table_;
  std::function<void()> first_result_;
  bool has_result_ = false;
  RuntimeTrials runtimes_;
  IntakeBrake brake_;
  job::Suspects suspects_;
  job::Suspects unsuited_;  // to the site's rules
  std::map<std::string, loop::Timer> unknown_users_;

  std::set<Trial::Place> to_try_;
  std::set<Trial::Place> failed_;  // where jobs or trials have failed, until a trial there passes
  std::optional<Trial::Place> trying_;
  std::list<Trial> trials_;  // all but the last have passed, and their jobs may still run
  std::chrono::seconds pause_{0};
  loop::Timer next_trial_;
};

}  // namespace startd::daemon
