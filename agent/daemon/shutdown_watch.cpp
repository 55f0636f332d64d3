#include "agent/daemon/shutdown_watch.h"

#include <algorithm>

#include "agent/daemon/clock.h"

namespace startd::daemon {

using pool::PowerRequest;

ShutdownWatch::ShutdownWatch(Services& services, SlotTable& table, Administration& administration,
                             std::function<classad::Ad()> master_ad)
    : services_(services),
      table_(table),
      administration_(administration),
      master_ad_(std::move(master_ad)),
      timer_(services.loop, std::chrono::seconds(1), [this] { look(); }) {}

void ShutdownWatch::look() {
  const config::Settings& settings = services_.node.settings;
  timer_.restart(
      std::chrono::seconds(std::min(settings.timing.update_interval, settings.timing.polling_interval)));
  if (!table_.status().stopping) ordered_.clear();

  const config::ShutdownRules& of_startd = settings.timing.shutdown;
  if ((of_startd.graceful || of_startd.fast) && !administration_.is_off()) {
    for (auto& [name, slot] : table_.slots())
      apply(of_startd, table_.public_ad(slot), PowerRequest::Action::startd_off);
  }
  const config::ShutdownRules& of_master = settings.master.shutdown;
  if (of_master.graceful || of_master.fast) apply(of_master, master_ad_(), PowerRequest::Action::exit);
  if (settings.master.stop_time > 0 && now().wall >= settings.master.stop_time)
    order({PowerRequest::Action::exit, PowerRequest::Speed::graceful, "DaemonStopTime"});
}

void ShutdownWatch::apply(const config::ShutdownRules& rules, const classad::Ad& ad,
                          PowerRequest::Action action) {
  const auto holds = [&](const config::OptionalExpr& rule) {
    return rule && classad::evaluate(*rule, &ad).is_true();
  };
  const std::string whose = action == PowerRequest::Action::exit ? "the master's " : "the startd's ";
  if (holds(rules.fast)) {
    order({action, PowerRequest::Speed::fast, whose + "DAEMON_SHUTDOWN_FAST"});
  } else if (holds(rules.graceful)) {
    order({action, PowerRequest::Speed::graceful, whose + "DAEMON_SHUTDOWN"});
  }
}

void ShutdownWatch::order(const PowerRequest& request) {
  if (ordered_.insert(request.requester).second) administration_.power_for_now(request);
}

}  // namespace startd::daemon
