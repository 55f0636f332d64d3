#include "agent/pool/wire/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cstring>
#include <random>

namespace startd::wire {
namespace {

constexpr int kKeepAliveIdleSeconds = 300;
constexpr int kKeepAliveIntervalSeconds = 15;
constexpr int kKeepAliveProbes = 6;

void set_option(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

std::optional<IpPort> end_of(int socket, int (*ask)(int, sockaddr*, socklen_t*)) {
  sockaddr_in6 storage{};  // the larger of the two; the port lies in the same place in both
  socklen_t size = sizeof storage;
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  if (ask(socket, address, &size) != 0) return std::nullopt;
  const auto ip = Ip::from(*address);
  if (!ip) return std::nullopt;
  return IpPort{*ip, ntohs(storage.sin6_port)};
}

Result<Fd> connect_from(const std::optional<IpPort>& own, const IpPort& peer) {
  const SocketAddress address(peer);
  Fd fd(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (fd && own) {
    // One port then serves for several peers, and at once again after a connection has closed.
    if (own->port != 0) set_option(fd.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    if (const SocketAddress from(*own); bind(fd.get(), from.get(), from.size()) != 0) {
      const int code = errno;
      return system_error(code, "cannot connect from " + own->ip.text());
    }
  }
  if (!fd || (connect(fd.get(), address.get(), address.size()) != 0 && errno != EINPROGRESS)) {
    const int code = errno;
    return system_error(code, "cannot connect to " + peer.text());
  }
  tune_connection(fd.get());
  return fd;
}

}  // namespace

SocketAddress::SocketAddress(const IpPort& address) {
  if (address.ip.is_v4()) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(address.port)};
    std::memcpy(&v4.sin_addr, &address.ip.bytes[12], sizeof v4.sin_addr);
    std::memcpy(&storage_, &v4, sizeof v4);
  } else {
    sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(address.port)};
    std::memcpy(&v6.sin6_addr, address.ip.bytes.data(), sizeof v6.sin6_addr);
    std::memcpy(&storage_, &v6, sizeof v6);
  }
}

socklen_t SocketAddress::size() const {
  return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
}

Result<std::vector<Ip>> resolve(const std::string& host) {
  if (const auto ip = Ip::parse(host)) return std::vector{*ip};
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (const int code = getaddrinfo(host.c_str(), nullptr, &hints, &list); code != 0) {
    return fail("cannot resolve {}: {}", host, gai_strerror(code));
  }
  std::vector<Ip> found;
  for (const addrinfo* item = list; item; item = item->ai_next) {
    const auto ip = Ip::from(*item->ai_addr);
    if (ip && std::find(found.begin(), found.end(), *ip) == found.end()) found.push_back(*ip);
  }
  freeaddrinfo(list);
  return found;
}

Result<std::vector<IpPort>> resolve(const std::vector<Endpoint>& routes) {
  std::vector<IpPort> found;
  Error problem = fail("there is no address to connect to");
  for (const Endpoint& route : routes) {
    const auto ips = resolve(route.host);
    if (!ips) problem = ips.error();
    for (const Ip& ip : ips.value_or({})) found.push_back({ip, route.port});
  }
  if (found.empty()) return problem;
  return found;
}

Result<Fd> start_connect(const IpPort& peer, const Source& source) {
  const auto fitting = std::ranges::find_if(source.addresses, [&](const Ip& ip) {
    return ip.is_v4() == peer.ip.is_v4() && ip.is_loopback() == peer.ip.is_loopback();
  });
  if (source.lowest_port == 0)
    return connect_from(fitting == source.addresses.end() ? std::nullopt : std::optional(IpPort{*fitting}),
                        peer);

  const Ip own =
      fitting != source.addresses.end() ? *fitting : *Ip::parse(peer.ip.is_v4() ? "0.0.0.0" : "::");
  const unsigned count = source.highest_port - source.lowest_port + 1U;
  // Otherwise every connection would first try the ports of all that are open.
  const unsigned first = std::random_device()() % count;
  for (unsigned tried = 0; tried < count; ++tried) {
    const auto port = static_cast<std::uint16_t>(source.lowest_port + (first + tried) % count);
    Result<Fd> socket = connect_from(IpPort{own, port}, peer);
    const int code = socket ? 0 : socket.error().code;
    if (code != EADDRINUSE && code != EADDRNOTAVAIL && code != EACCES) return socket;
  }
  return Error{
      fmt::format("cannot connect to {}: no port from {} to {} is free on {}; see OUT_LOWPORT and LOWPORT",
                  peer.text(), source.lowest_port, source.highest_port, own.text()),
      EADDRINUSE};
}

Result<> finish_connect(int socket, const IpPort& peer) {
  int code = 0;
  socklen_t size = sizeof code;
  if (getsockopt(socket, SOL_SOCKET, SO_ERROR, &code, &size) != 0) code = errno;
  if (code != 0) return system_error(code, "cannot connect to " + peer.text());
  return {};
}

void tune_connection(int socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveIdleSeconds);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, kKeepAliveIntervalSeconds);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, kKeepAliveProbes);
}

std::optional<IpPort> local_end(int socket) { return end_of(socket, getsockname); }

std::optional<IpPort> remote_end(int socket) { return end_of(socket, getpeername); }

}  // namespace startd::wire
