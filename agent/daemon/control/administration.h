// What an administrator can order, through HTCondor's tools or ours: drain, vacate, stop and start.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "agent/daemon/slot_table.h"
#include "agent/pool/server/requests.h"

namespace startd::daemon {

class Administration {
 public:
  // Told whether the new configuration was taken up, and of what it could not change.
  using Reconfigured = std::function<void(Result<std::string>)>;

  struct Actions {
    std::function<void(Reconfigured)> reconfigure;
    std::function<void(bool restart)> exit;  // leaves any job running
    std::function<void()> switched;          // is_off() has changed
  };

  Administration(Services& services, SlotTable& table, Actions actions);

  void restore_drain(const Fields& record);
  // After each round of the policy: completes a drain or a shutdown that was waiting for jobs.
  void proceed();
  // After condor_off: there are no slots, but we listen for condor_on.
  bool is_off() const { return is_off_; }

  Result<std::string> drain(const pool::DrainRequest& request);
  Result<> cancel_drain(const std::string& id, const std::string& requester);
  Result<> vacate(const pool::VacateRequest& request);
  void reconfigure(const std::string& requester, Reconfigured done);
  void power(const pool::PowerRequest& request);
  // Like a graceful exit, but without retirement: whoever asks will soon kill what is left.
  void evict_and_exit(const std::string& requester);

 private:
  void evict(Slot& slot, bool fast, const policy::Eviction& why);
  void stop_jobs(pool::PowerRequest::Speed speed, const policy::Eviction& why);
  void end_drain();

  Services& services_;
  SlotTable& table_;
  Actions actions_;
  bool exits_when_empty_ = false;
  bool is_off_ = false;
  loop::Timer patience_;
};

}  // namespace startd::daemon
