// Runs the STARTD_CRON scripts, as the daemon's account, and puts what they print into the slots' ads.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "agent/daemon/slot_table.h"

namespace startd::daemon {

class Cron {
 public:
  Cron(Services& services, SlotTable& table);
  // Kills the scripts that are running.
  ~Cron();

  // Follows the settings. A script that is still configured keeps its schedule and its attributes.
  void configure();
  std::vector<CronReport> reports() const;

 private:
  class Script;

  Services& services_;
  SlotTable& table_;
  std::map<std::string, std::unique_ptr<Script>> scripts_;
};

}  // namespace startd::daemon
