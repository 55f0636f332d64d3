// The Setup that is in force. While its slots cannot be sized, the node is closed and the same configuration
// is tried again. The slots also follow a disk that turns out to be larger.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "agent/daemon/setup.h"
#include "agent/daemon/slot_table.h"
#include "agent/loop/background.h"
#include "agent/root/keeper/keeper.h"

namespace startd::daemon {

struct FirstSetup {
  std::string config;  // encoded
  SetupOptions options;
  Setup setup;
  bool disks_count_sandboxes = false;  // they were measured under jobs, with nothing remembered
};

// Takes the machine and the settings from `start`. Fails only if there is no job to take over.
Result<FirstSetup> prepare_first(root::DaemonStart& start, const std::vector<Record>& stored);

class LiveSetup {
 public:
  struct Events {
    std::function<void()> resized;   // services.node has another layout
    std::function<void()> replaced;  // so may anything else in the services that a Setup has
  };

  // The services already have their parts of `first`.
  LiveSetup(Services& services, SlotTable& table, const FirstSetup& first, Events events);

  loop::Background prepare(const std::string& config, std::function<void(Result<Setup>)> done);
  void put_in_force(std::string config, Setup setup);
  // Empty: none. Whoever hears of the slots' changes must exist by now.
  void set_fault(const std::string& fault);
  // Call now and then, the first time once the jobs that were taken over have been measured.
  void follow_disks();
  const DiskSizes& disks() const { return disks_; }

 private:
  void retry();
  void store_disks();

  Services& services_;
  SlotTable& table_;
  Events events_;
  Privileges keeper_;
  std::string config_;
  DiskSizes disks_;
  bool disks_count_sandboxes_;
  std::chrono::seconds pause_{1};
  loop::Timer retry_timer_;
  loop::Background retry_;
};

}  // namespace startd::daemon
