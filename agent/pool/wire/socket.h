// TCP sockets as every connection of ours has them: non-blocking, closed on exec, no Nagle, keep-alive.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/pool/wire/address.h"
#include "probes/base/fd.h"
#include "probes/base/result.h"

namespace startd::wire {

struct IpPort {
  Endpoint endpoint() const { return {ip.text(), port}; }
  std::string text() const { return endpoint().text(); }

  Ip ip;
  std::uint16_t port = 0;
};

// The form that system calls take.
class SocketAddress {
 public:
  explicit SocketAddress(const IpPort& address);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const;
  int family() const { return storage_.ss_family; }

 private:
  sockaddr_storage storage_{};
};

// Blocks, unless the host is an IP address.
Result<std::vector<Ip>> resolve(const std::string& host);
// Every address of every route, in order; fails only if there is none. Blocks likewise.
Result<std::vector<IpPort>> resolve(const std::vector<Endpoint>& routes);

// Where our connections come from.
struct Source {
  std::vector<Ip> addresses;      // the first that can reach the peer; if none can, the kernel chooses
  std::uint16_t lowest_port = 0;  // 0: any port
  std::uint16_t highest_port = 0;
};

// Call finish_connect() once the socket is writable.
Result<Fd> start_connect(const IpPort& peer, const Source& source = {});
Result<> finish_connect(int socket, const IpPort& peer);
// For an accepted socket.
void tune_connection(int socket);

std::optional<IpPort> local_end(int socket);
std::optional<IpPort> remote_end(int socket);

}  // namespace startd::wire
