// The daemon's side of root/supervisor/ticket_desk.h, and whose Kerberos tickets its jobs still need.
#pragma once

#include <set>
#include <string>

#include "agent/loop/event_loop.h"
#include "probes/base/channel.h"

namespace startd::daemon {

struct Services;

// The answer comes on the channel, which may be dropped.
Result<Channel> ask_ticket_desk(const Services& services, const Fields& request);

class TicketUsers {
 public:
  void add(const std::string& user) { users_.insert(user); }
  void remove(const Services& services, const std::string& user);
  void sweep_if_due(const Services& services);

 private:
  std::multiset<std::string> users_;
  loop::Clock::time_point next_sweep_;
};

}  // namespace startd::daemon
