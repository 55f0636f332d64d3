// One job's supervisor, on the event loop.
//
// Callbacks come from the loop and may destroy the Supervision. Destroying it leaves the job running.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/daemon/services.h"
#include "agent/root/supervisor/supervisor_link.h"

namespace startd::daemon {

class Supervision {
 public:
  struct Events {
    std::function<void()> status_changed;
    std::function<void()> gone;  // after finish(), the job has been cleaned up; otherwise it is lost
  };

  static Result<std::unique_ptr<Supervision>> start(Services& services, const root::LaunchRequest& request,
                                                    Events events);
  static Result<std::unique_ptr<Supervision>> reconnect(Services& services, const std::string& id,
                                                        Events events);
  Supervision(Services& services, std::string id, root::SupervisorLink link, Events events);

  // A name for a supervisor in this slot that no other has had.
  static std::string fresh_id(std::string_view slot);

  const std::string& id() const { return id_; }
  const guard::JobStatus& status() const { return link_.status(); }
  bool job_is_alive() const;
  bool is_gone() const { return gone_; }
  bool caught_up() const { return gone_ || link_.caught_up(); }
  bool obeys(std::string_view command) const { return link_.obeys(command); }
  // For one command.
  root::SupervisorLink& command();
  void finish();
  // Keeps these open for the next daemon, in place of any earlier ones. They wait in a socket's queue, so
  // that they are not among the descriptors of the supervisor, which is root.
  Result<> park(std::vector<Fd> fds);
  void clear_parked() { command().keep({}); }
  // Copies of what an earlier daemon parked. Call once, after the first status.
  std::vector<Fd> fetch_parked();

 private:
  void on_ready();

  Services& services_;
  std::string id_;
  root::SupervisorLink link_;
  Events events_;
  bool finishing_ = false;
  bool gone_ = false;
  loop::IoWatch io_;
  loop::Soon watch_writes_;
};

}  // namespace startd::daemon
