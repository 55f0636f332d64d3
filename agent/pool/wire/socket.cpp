#include "agent/pool/wire/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cstring>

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

Result<Fd> start_connect(const IpPort& peer, const std::optional<Ip>& source) {
  const SocketAddress address(peer);
  Fd fd(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (const SocketAddress own({source.value_or(Ip())});
      fd && source && bind(fd.get(), own.get(), own.size()) != 0)
    return fail_errno("cannot connect from {}", source->text());
  if (!fd || (connect(fd.get(), address.get(), address.size()) != 0 && errno != EINPROGRESS)) {
    const int code = errno;
    return system_error(code, "cannot connect to " + peer.text());
  }
  tune_connection(fd.get());
  return fd;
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
