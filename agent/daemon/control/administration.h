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

  // Once the claims are restored. `old_drain` is the record in RUN, or null.
  void restore_orders(const Fields* old_drain);
  // After each round of the policy: completes a drain or a shutdown that was waiting for jobs.
  void proceed();
  // After condor_off: there are no slots, but we listen for condor_on.
  bool is_off() const { return is_off_; }

  Result<std::string> drain(const pool::DrainRequest& request);
  Result<> cancel_drain(const std::string& id, const std::string& requester);
  // Gives the slots that had a claim.
  Result<std::vector<Slot*>> vacate(const pool::VacateRequest& request);
  void reconfigure(const std::string& requester, Reconfigured done);
  // For an administrator's order. Switching off lasts until it is undone.
  void power(const pool::PowerRequest& request);
  // For what the configuration decides, which the next daemon decides anew.
  void power_for_now(const pool::PowerRequest& request);
  // Like a graceful exit, but without retirement: whoever asks will soon kill what is left.
  void evict_and_exit(const std::string& requester);

  // When an order or an eviction will have ended the slot's job. Nothing if none will.
  std::optional<policy::Seconds> gone_by(Slot& slot);
  std::vector<OrderReport::Job> awaited_jobs(const std::vector<Slot*>& slots);
  std::vector<OrderReport::Job> awaited_jobs();
  // Why a restart would not find the orders as they are. Empty if it would.
  const std::string& storage_problem() const { return storage_problem_; }

 private:
  void evict(Slot& slot, bool fast, const policy::Eviction& why);
  void stop_jobs(pool::PowerRequest::Speed speed, const policy::Eviction& why);
  void end_drain();
  void keep_deadline();
  void note_requester(const std::string& requester);
  void store_orders();

  Services& services_;
  SlotTable& table_;
  Actions actions_;
  bool exits_when_empty_ = false;
  bool is_off_ = false;
  bool is_past_deadline_ = false;
  std::string orders_path_;
  std::optional<SwitchOff> lasting_off_;
  std::string storage_problem_;
  loop::Timer patience_;
  loop::Timer deadline_;
};

}  // namespace startd::daemon
