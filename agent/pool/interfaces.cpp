#include "agent/pool/interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>

#include "agent/pool/server/access_policy.h"
#include "probes/base/text.h"

namespace startd::pool {
namespace {

bool is_enabled(const NetworkOptions& options, const wire::Ip& ip) {
  return ip.is_v4() ? options.ipv4 : options.ipv6 && !ip.is_link_local();
}

void sort_by_reach(const NetworkOptions& options, std::vector<wire::Ip>& ips) {
  const auto rank = [&](const wire::Ip& ip) {
    return std::tuple(ip.is_loopback(), ip.is_link_local(), ip.is_v4() != options.prefer_ipv4,
                      ip.is_private());
  };
  std::stable_sort(ips.begin(), ips.end(), [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
}

// The first, and the first of the other protocol that reaches as far.
std::vector<wire::Endpoint> one_of_each_protocol(const std::vector<wire::Ip>& ips, std::uint16_t port) {
  std::vector<wire::Endpoint> endpoints{{ips.front().text(), port}};
  const auto other = std::find_if(ips.begin(), ips.end(), [&](const wire::Ip& ip) {
    return ip.is_v4() != ips.front().is_v4() && ip.is_loopback() == ips.front().is_loopback();
  });
  if (other != ips.end()) endpoints.push_back({other->text(), port});
  return endpoints;
}

}  // namespace

std::vector<InterfaceAddress> host_addresses() {
  std::vector<InterfaceAddress> found;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return found;
  for (const ifaddrs* item = list; item; item = item->ifa_next) {
    if (!item->ifa_addr || (item->ifa_flags & IFF_UP) == 0) continue;
    if (const auto ip = wire::Ip::from(*item->ifa_addr)) found.push_back({item->ifa_name, *ip});
  }
  freeifaddrs(list);
  return found;
}

Result<std::vector<wire::Ip>> usable_addresses(const NetworkOptions& options,
                                               const std::vector<InterfaceAddress>& host) {
  std::vector<wire::Ip> usable;
  const auto add = [&](const wire::Ip& ip) {
    if (is_enabled(options, ip) && std::find(usable.begin(), usable.end(), ip) == usable.end()) {
      usable.push_back(ip);
    }
  };
  for (const std::string& pattern : split(trim(options.interfaces).empty() ? "*" : options.interfaces)) {
    const auto exact = wire::Ip::parse(pattern);
    if (exact && exact->is_loopback()) add(*exact);  // all of 127/8 is ours, though only one is listed
    const bool is_any = exact && (exact->text() == "0.0.0.0" || exact->text() == "::");
    for (const auto& [name, ip] : host) {
      if (is_any || exact == ip || matches_wildcard(pattern, name) || matches_wildcard(pattern, ip.text()))
        add(ip);
    }
  }
  if (usable.empty()) {
    std::vector<std::string> choices;
    for (const auto& [name, ip] : host) {
      if (is_enabled(options, ip)) choices.push_back(fmt::format("{} ({})", name, ip.text()));
    }
    return fail("NETWORK_INTERFACE = {} matches no address of this host; it has {}",
                printable(options.interfaces),
                choices.empty() ? "none that ENABLE_IPV4 and ENABLE_IPV6 allow" : join(choices, ", "));
  }
  sort_by_reach(options, usable);
  return usable;
}

wire::Source source_of_connections(const NetworkOptions& options) {
  wire::Source source{.lowest_port = options.lowest_outgoing_port,
                      .highest_port = options.highest_outgoing_port};
  if (!options.bind_all_interfaces && options.interfaces != "*")
    source.addresses = usable_addresses(options, host_addresses()).value_or({});
  return source;
}

wire::Address advertised_address(const NetworkOptions& options, std::uint16_t port,
                                 std::vector<wire::Ip> usable, const std::optional<wire::Ip>& route,
                                 const std::vector<wire::Ip>& forwarded) {
  // A collector on this host says nothing of how the rest of the pool reaches us.
  if (route && (!route->is_loopback() || usable.front().is_loopback())) {
    std::stable_partition(usable.begin(), usable.end(), [&](const wire::Ip& ip) { return ip == *route; });
  }
  wire::Address address{.alternatives = one_of_each_protocol(usable, port),
                        .alias = options.host_name,
                        .private_network = options.private_network,
                        .no_udp = true};
  if (!forwarded.empty()) {
    if (!options.private_network.empty()) address.private_endpoint = address.alternatives.front();
    std::vector<wire::Ip> outside = forwarded;
    sort_by_reach(options, outside);
    address.alternatives = one_of_each_protocol(outside, port);
  }
  address.primary = address.alternatives.front();
  return address;
}

}  // namespace startd::pool
