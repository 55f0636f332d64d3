// The daemon as the pool sees it: its ads, its claims (claim_table.h), and the commands of HTCondor's tools.
#pragma once

#include <functional>
#include <memory>
#include <set>

#include "agent/daemon/claims/claim_table.h"
#include "agent/daemon/control/administration.h"
#include "agent/daemon/shutdown_watch.h"
#include "slots/settings/disclosure.h"

namespace startd::daemon {

class PoolService final : public ClaimTable, public pool::AdSource {
 public:
  // Opens the port. `brokers` is the stored record of that name, if there is one.
  static Result<std::unique_ptr<PoolService>> start(Services& services, SlotTable& table,
                                                    Administration& administration,
                                                    const pool::Credentials& credentials,
                                                    const Fields& brokers,
                                                    std::function<void()> credentials_wanted);
  PoolService(Services& services, SlotTable& table, Administration& administration,
              pool::NetworkOptions network);

  pool::DaemonCore& daemon_core() { return *daemon_core_; }
  void on_slot_changed(const std::string& name, Change change);

  std::vector<std::string> slot_names() override;
  std::optional<pool::SlotAdvert> slot_advert(const std::string& name) override;
  classad::Ad master_ad() override;
  std::optional<classad::Ad> startd_ad() override;

  Result<std::string> drain(const pool::DrainRequest& request) override {
    return administration_.drain(request);
  }
  Result<> cancel_drain(const std::string& id, const std::string& requester) override {
    return administration_.cancel_drain(id, requester);
  }
  void vacate(const pool::VacateRequest& request) override;
  void reconfigure(const std::string& requester) override { administration_.reconfigure(requester, {}); }
  void power(const pool::PowerRequest& request) override { administration_.power(request); }
  Result<> may_tell_knob(const std::string& name, bool is_administrator) override;
  bool set_knob(const pool::KnobChange& change) override;
  void update_machine_ad(const classad::Ad& attributes, const std::string& requester) override;
  std::optional<pool::ConfigValue> config_value(const std::string& name) override;
  std::vector<std::string> config_names() override { return services_.node.settings.config->names(); }
  Result<pool::PastJobs> past_jobs(bool oldest_first) override;
  Result<std::string> log_named(const std::string& name) override;

 private:
  void on_address_changed();
  void save_address(const std::string& broker_state);
  void announce();
  std::string daemon_name() const;

  Administration& administration_;
  std::set<std::string> unannounced_;
  loop::Clock::time_point last_announced_;
  loop::Clock::time_point next_announcement_;
  loop::Timer announcement_;
  std::shared_ptr<const config::Config> disclosed_;
  std::optional<config::Disclosure> disclosure_;  // of that
  ShutdownWatch shutdown_;
};

}  // namespace startd::daemon
