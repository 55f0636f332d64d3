// Which of this host's addresses we listen on and advertise.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/pool/options.h"
#include "agent/pool/wire/socket.h"

namespace startd::pool {

struct InterfaceAddress {
  std::string name;
  wire::Ip ip;
};

// Of the interfaces that are up.
std::vector<InterfaceAddress> host_addresses();

// Those that NETWORK_INTERFACE and the enabled protocols allow, best first: public, private, loopback.
// Never empty; a failure says what there is to choose from.
Result<std::vector<wire::Ip>> usable_addresses(const NetworkOptions& options,
                                               const std::vector<InterfaceAddress>& host);

wire::Source source_of_connections(const NetworkOptions& options);

// Our address without brokers: the best of each protocol. `route` is our end of a connection to a
// collector, and is preferred. `forwarded` are the addresses of TCP_FORWARDING_HOST.
wire::Address advertised_address(const NetworkOptions& options, std::uint16_t port,
                                 std::vector<wire::Ip> usable, const std::optional<wire::Ip>& route,
                                 const std::vector<wire::Ip>& forwarded);

}  // namespace startd::pool
