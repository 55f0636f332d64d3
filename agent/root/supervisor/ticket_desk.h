// The folder of the site's credential monitor for Kerberos, which only root may use.
//
// We store a user's credential, unread, as USER.cred. The monitor makes the tickets USER.cc of it, and renews
// them. USER.mark says since when no job has needed them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "probes/base/channel.h"

namespace startd::root {

struct TicketPolicy {
  std::string folder;
  std::int64_t fresh_seconds = -1;  // negative: for ever
  std::int64_t monitor_seconds = 0;
  std::int64_t sweep_delay = 0;
  std::vector<std::string> monitor;  // its command, if we are to run it
};

// For Launcher::handle(). A process of root's then takes one request on `socket`, by its `act`:
//   get      gives `tickets` for `user`; nothing if there are none, or they are old and the job `is_new`.
//   store    takes the `credential` of `user`, and gives the `tickets`.
//   release  marks those of `user`.
//   sweep    removes those that were marked long ago, and if it `is_first` marks all. It spares each `user`.
// A failure is answered with `error`.
ChannelMessage ticket_request(Fd socket);
[[noreturn]] void serve_tickets(Fd socket, const TicketPolicy& policy);

// It ends with the caller.
Result<pid_t> start_monitor(const TicketPolicy& policy);

}  // namespace startd::root
