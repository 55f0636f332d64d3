#include "agent/daemon/ticket_users.h"

#include "agent/daemon/services.h"
#include "agent/node/credential_settings.h"
#include "agent/root/supervisor/ticket_desk.h"

namespace startd::daemon {

Result<Channel> ask_ticket_desk(const Services& services, const Fields& request) {
  auto [ours, theirs] = TRY(make_socket_pair());
  Channel desk(std::move(ours));
  TRY(desk.send(request));
  services.to_launcher(root::ticket_request(std::move(theirs)));
  return desk;
}

void TicketUsers::remove(const Services& services, const std::string& user) {
  if (users_.extract(user) && !users_.contains(user))
    (void)ask_ticket_desk(services, Fields().add("act", "release").add("user", user));
}

void TicketUsers::sweep_if_due(const Services& services) {
  const auto& knobs = services.node.settings.added.get<node::CredentialSettings>();
  if (knobs.ticket_folder.empty() || knobs.sweep_interval <= 0 || loop::Clock::now() < next_sweep_) return;
  Fields request;
  request.add("act", "sweep").add_flag("is_first", next_sweep_ == loop::Clock::time_point());
  for (const std::string& user : users_) request.add("user", user);
  next_sweep_ = loop::Clock::now() + std::chrono::seconds(knobs.sweep_interval);
  (void)ask_ticket_desk(services, request);
}

}  // namespace startd::daemon
