// Where a daemon is reached: HTCondor's "sinful strings", and host names as configuration gives them.
#pragma once

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"

namespace startd::wire {

inline constexpr std::uint16_t kDefaultPort = 9618;
inline constexpr std::size_t kMaxAddressBytes = 4096;
inline constexpr std::size_t kMaxAlternatives = 16;

// An IPv4 or IPv6 address. IPv4 is held in its IPv6-mapped form, so both spellings compare equal.
struct Ip {
  // Brackets around IPv6 are optional.
  static std::optional<Ip> parse(std::string_view text);
  static std::optional<Ip> from(const sockaddr& address);

  bool is_v4() const;
  bool is_loopback() const;
  bool is_link_local() const;
  bool is_private() const;
  // Without brackets.
  std::string text() const;
  auto operator<=>(const Ip&) const = default;  // NOLINT(modernize-use-nullptr): misfires on the implied 0

  std::array<std::uint8_t, 16> bytes{};
};

struct Endpoint {
  // "host:port", with brackets around IPv6.
  std::string text() const;
  bool operator==(const Endpoint&) const = default;

  std::string host;  // a name, or an IP address without brackets
  std::uint16_t port = 0;
};

struct Address {
  // Reads "<192.0.2.7:9618?sock=x>", and also "host", "host:port", "[::1]:port" or "host?sock=x".
  static Result<Address> parse(std::string_view text, std::uint16_t default_port = kDefaultPort);
  // The sinful string.
  std::string text() const;
  // What to try, in order, from a host on the private network of this name (or empty).
  std::vector<Endpoint> routes(std::string_view own_private_network = {}) const;
  bool operator==(const Address&) const = default;

  Endpoint primary;
  std::vector<Endpoint> alternatives;  // addrs
  std::string alias;                   // the host's name
  std::string shared_port_id;          // sock
  std::vector<std::string> ccb_ids;    // CCBID, one for each broker
  std::string private_network;         // PrivNet
  std::optional<Endpoint> private_endpoint;
  bool no_udp = false;
};

}  // namespace startd::wire
