// DAEMON_SHUTDOWN and its kin, by which a pilot gives its allocation back.
//
// As in HTCondor, the startd's rules only switch the slots off. The master's, which then see
// STARTD_StartTime = 0, end the program.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "agent/daemon/control/administration.h"

namespace startd::daemon {

class ShutdownWatch {
 public:
  ShutdownWatch(Services& services, SlotTable& table, Administration& administration,
                std::function<classad::Ad()> master_ad);

 private:
  void look();
  void apply(const config::ShutdownRules& rules, const classad::Ad& ad, pool::PowerRequest::Action action);
  void order(const pool::PowerRequest& request);

  Services& services_;
  SlotTable& table_;
  Administration& administration_;
  std::function<classad::Ad()> master_ad_;
  std::set<std::string> ordered_;  // each rule acts once for each shutdown
  loop::Timer timer_;
};

}  // namespace startd::daemon
