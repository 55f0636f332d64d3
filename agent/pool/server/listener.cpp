#include "agent/pool/server/listener.h"

#include <netinet/in.h>

#include <algorithm>

#include "agent/pool/interfaces.h"

namespace startd::pool {
namespace {

constexpr int kBacklog = 4096;
constexpr int kAcceptsPerTurn = 16;
constexpr int kFreePortAttempts = 8;
constexpr auto kAcceptPause = std::chrono::milliseconds(100);

Error explain_listen_failure(int code, const wire::IpPort& where) {
  Error error = system_error(code, "cannot listen on " + where.text());
  if (code == EADDRINUSE) {
    error.message += fmt::format(
        ". If HTCondor or another agent runs here, stop it (`ss -ltnp 'sport = {}'` names it), or set "
        "SHARED_PORT_PORT to a free port",
        where.port);
  }
  if (code == EACCES) error.message += ". Set SHARED_PORT_PORT to a port above 1023";
  return error;
}

std::vector<std::uint16_t> ports_to_try(const NetworkOptions& options) {
  std::vector<std::uint16_t> ports;
  if (options.port != 0) ports.push_back(options.port);
  if (options.port != 0 && !options.port_may_differ) return ports;
  // A port that the kernel chose for one address may be taken on another.
  if (options.lowest_port == 0) ports.resize(ports.size() + kFreePortAttempts);
  for (int port = options.lowest_port; port != 0 && port <= options.highest_port; ++port)
    ports.push_back(static_cast<std::uint16_t>(port));
  return ports;
}

}  // namespace

Result<std::unique_ptr<Listener>> Listener::open(loop::EventLoop& loop, const NetworkOptions& options,
                                                 Events events) {
  std::unique_ptr<Listener> listener(new Listener(loop, options, std::move(events)));
  listener->addresses_ = TRY(usable_addresses(options, host_addresses()));
  // With `*`, loopback may be all there is only because the network is not up yet.
  listener->on_every_interface_ = options.bind_all_interfaces &&
                                  (options.interfaces == "*" || !listener->addresses_.front().is_loopback());

  std::vector<wire::Ip> ips = listener->addresses_;
  if (listener->on_every_interface_) {
    ips.clear();
    if (options.ipv4) ips.push_back(*wire::Ip::parse("0.0.0.0"));
    if (options.ipv6) ips.emplace_back();
  }
  Result<> listening;
  for (const std::uint16_t port : ports_to_try(options)) {
    listening = listener->listen_on_all(ips, port);
    if (listening || (listening.error().code != EADDRINUSE && listening.error().code != EACCES)) break;
  }
  TRY(listening);
  return listener;
}

Result<> Listener::listen_on_all(const std::vector<wire::Ip>& ips, std::uint16_t port) {
  sockets_.clear();
  port_ = port;
  for (const wire::Ip& ip : ips) {
    const Result<> listening = listen_on(ip);
    const bool lacks_protocol = !listening && listening.error().code == EAFNOSUPPORT && ips.size() > 1;
    if (!lacks_protocol) TRY(listening);
  }
  return {};
}

Result<> Listener::listen_on(const wire::Ip& ip) {
  const wire::IpPort where{ip, port_};
  const wire::SocketAddress address(where);
  Fd fd(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!fd || setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      (!ip.is_v4() && setsockopt(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on) != 0) ||
      bind(fd.get(), address.get(), address.size()) != 0 || listen(fd.get(), kBacklog) != 0) {
    return explain_listen_failure(errno, where);
  }
  wire::tune_connection(fd.get());  // those that it accepts inherit this
  port_ = wire::local_end(fd.get()).value_or(where).port;
  loop::IoWatch watch(loop_, fd.get(), {.readable = true},
                      [this, raw = fd.get()](auto) { accept_from(raw); });
  sockets_.push_back(std::make_unique<Socket>(Socket{std::move(fd), std::move(watch)}));
  return {};
}

const std::vector<wire::Ip>& Listener::addresses() {
  if (on_every_interface_) addresses_ = usable_addresses(options_, host_addresses()).value_or(addresses_);
  return addresses_;
}

void Listener::accept_from(int listener) {
  for (int turn = 0; turn < kAcceptsPerTurn; ++turn) {
    Fd socket(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      // Only the first try is known to have had a connection waiting.
      const bool is_short =
          turn == 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM);
      if (is_short && !events_.make_room()) {
        set_accepting(false);
        pause_ = loop::Timer(loop_, kAcceptPause, [this] { set_accepting(true); });
      }
      return;
    }
    events_.accepted(std::move(socket));
  }
}

void Listener::set_accepting(bool accepting) {
  for (const auto& socket : sockets_) socket->watch.want({.readable = accepting});
}

}  // namespace startd::pool
