#include "agent/daemon/claims/supervision.h"

#include <sys/socket.h>

#include "probes/base/descriptors.h"
#include "probes/base/random_name.h"

namespace startd::daemon {

Result<std::unique_ptr<Supervision>> Supervision::start(Services& services,
                                                        const root::LaunchRequest& request, Events events) {
  auto [link, message] = TRY(root::SupervisorLink::create(request));
  services.to_launcher(std::move(message));
  return std::make_unique<Supervision>(services, request.id, std::move(link), std::move(events));
}

Result<std::unique_ptr<Supervision>> Supervision::reconnect(Services& services, const std::string& id,
                                                            Events events) {
  root::SupervisorLink link = TRY(root::SupervisorLink::reconnect(services.jobs_folder, id));
  return std::make_unique<Supervision>(services, id, std::move(link), std::move(events));
}

Supervision::Supervision(Services& services, std::string id, root::SupervisorLink link, Events events)
    : services_(services),
      id_(std::move(id)),
      link_(std::move(link)),
      events_(std::move(events)),
      io_(services.loop, link_.fd(), {.readable = true}, [this](loop::IoWatch::Events) { on_ready(); }),
      watch_writes_(services.loop,
                    [this] { io_.want({.readable = true, .writable = link_.wants_write()}); }) {}

std::string Supervision::fresh_id(std::string_view slot) {
  std::string id = fmt::format("{:.32}-{:.8}", slot, random_name());
  for (char& c : id) {
    if (!is_letter(c) && !is_digit(c) && c != '-') c = '_';
  }
  return id;
}

bool Supervision::job_is_alive() const {
  return !gone_ && (status().phase == guard::Phase::running || status().phase == guard::Phase::suspended);
}

root::SupervisorLink& Supervision::command() {
  if (!gone_) watch_writes_.schedule();
  return link_;
}

void Supervision::finish() {
  if (!std::exchange(finishing_, true)) command().finish();
}

Result<> Supervision::park(std::vector<Fd> fds) {
  auto [entrance, queue] = TRY(make_socket_pair());
  TRY(Channel(std::move(entrance)).send(Fields().add_flag("parked", true), std::move(fds)));
  std::vector<Fd> kept;
  kept.push_back(std::move(queue));
  command().keep(std::move(kept));
  return {};
}

std::vector<Fd> Supervision::fetch_parked() {
  const std::vector<Fd> kept = link_.take_kept();
  char byte = 0;
  std::vector<Fd> fds;
  // A peek leaves them in the queue, for the daemon after this one.
  if (!kept.empty()) receive_with_descriptors(kept[0].get(), &byte, 1, fds, MSG_PEEK | MSG_DONTWAIT);
  return fds;
}

void Supervision::on_ready() {
  const Result<bool> changed = link_.pump();
  if (changed) {
    io_.want({.readable = true, .writable = link_.wants_write()});
  } else {
    gone_ = true;
    io_ = {};
    watch_writes_ = {};
    if (!finishing_) services_.to_launcher(root::sweep_request());
  }
  // A copy, since the callback may destroy this.
  const std::function<void()> callback = !changed   ? events_.gone
                                         : *changed ? events_.status_changed
                                                    : nullptr;
  if (callback) callback();
}

}  // namespace startd::daemon
