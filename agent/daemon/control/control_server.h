// The control socket: status for everyone, orders for administrators, slots for those who may run jobs.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "agent/daemon/control/administration.h"
#include "agent/daemon/control/caller.h"
#include "agent/local/slot_grant.h"
#include "agent/loop/background.h"
#include "agent/pool/links/link_status.h"

namespace startd::daemon {

class ControlServer {
 public:
  // What other parts of the daemon know and do.
  struct Others {
    std::function<std::vector<pool::LinkStatus>()> links;
    std::function<std::vector<CronReport>()> scripts;
    std::function<void()> release_brake;
  };

  ControlServer(Services& services, SlotTable& table, Administration& administration, Fd listener,
                bool can_adopt, Others others);

  // After each round of the policy: gives free slots to the runs that wait, in the order they came.
  void serve_waiting();

 private:
  struct Session {
    std::unique_ptr<Caller> caller;
    loop::Timer timer;
    loop::Background lookup;
    bool may_run = false;
    bool asks_status = false;
    std::optional<local::RunRequest> run;  // set while it waits for a slot
    std::string told_obstacle;
    loop::Lifetime lifetime;
  };

  void accept();
  void identify(Session& session, Fields request);
  void on_request(Session& session, const Fields& request);
  Result<> on_order(Session& session, const std::string& command, const Fields& request);
  Result<> on_run(Session& session, const Fields& request);
  void on_status(Session& session, bool fresh);
  DaemonStatus status_for(const PeerCredentials& peer);
  Result<OrderReport> drain(const Fields& request, const std::string& requester);
  Result<OrderReport> resume(const std::string& requester);
  // False if it has to wait.
  bool try_to_run(Session& session, bool is_first);
  void answer(Session& session, const Result<Fields>& result);
  void close(Session& session);

  Services& services_;
  SlotTable& table_;
  Administration& administration_;
  Fd listener_;
  bool can_adopt_;
  Others others_;
  std::list<Session> sessions_;  // in order of arrival
  // Each running look-up holds a copy, even after its caller has gone.
  std::shared_ptr<char> lookups_ = std::make_shared<char>();
  loop::IoWatch accepting_;
};

}  // namespace startd::daemon
