#include "agent/pool/wire/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "probes/base/text.h"

namespace startd::wire {
namespace {

constexpr std::size_t kV4Offset = 12;
constexpr std::array<std::uint8_t, kV4Offset> kV4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

Ip mapped_v4(const in_addr& address) {
  Ip ip;
  std::copy(kV4Prefix.begin(), kV4Prefix.end(), ip.bytes.begin());
  std::memcpy(&ip.bytes[kV4Offset], &address, sizeof address);
  return ip;
}

bool is_alphanumeric_or(char c, std::string_view others) {
  return is_letter(c) || is_digit(c) || others.find(c) != std::string_view::npos;
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    if (is_alphanumeric_or(c, "#+-.:[]_")) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02x}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

Result<std::string> percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    if (byte == '%') {
      const std::string_view digits = text.substr(i + 1, 2);
      if (digits.size() != 2 || std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.end()) {
        return fail("% is not followed by two hexadecimal digits");
      }
      i += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

Result<Endpoint> parse_endpoint(std::string_view text, std::uint16_t default_port) {
  if (const auto ip = Ip::parse(text)) return Endpoint{ip->text(), default_port};
  const std::size_t colon = text.rfind(':');
  Endpoint endpoint{std::string(text.substr(0, colon)), default_port};
  if (colon != std::string_view::npos) {
    const auto port = parse_integer(text.substr(colon + 1));
    if (!port || *port < 0 || *port > UINT16_MAX) return fail("the port is not a number up to 65535");
    endpoint.port = static_cast<std::uint16_t>(*port);
  }
  const auto fits_a_name = [](char c) { return is_alphanumeric_or(c, "-._"); };
  if (const auto ip = Ip::parse(endpoint.host)) {
    endpoint.host = ip->text();
  } else if (endpoint.host.empty() || !std::all_of(endpoint.host.begin(), endpoint.host.end(), fits_a_name)) {
    return fail("it has no host name or IP address");
  }
  return endpoint;
}

// In `addrs`, a dash stands for every colon.
Result<std::vector<Endpoint>> parse_alternatives(std::string_view text) {
  std::vector<Endpoint> endpoints;
  for (std::string item : split(text, "+")) {
    if (endpoints.size() == kMaxAlternatives) return fail("it lists over {} addresses", kMaxAlternatives);
    const std::size_t dash = item.rfind('-');
    if (dash == std::string::npos) return fail("one of its addrs has no port");
    item[dash] = ':';
    if (item.starts_with('[')) std::replace(item.begin(), item.end(), '-', ':');
    endpoints.push_back(TRY(parse_endpoint(item, 0)));
  }
  return endpoints;
}

std::string alternative_text(const Endpoint& endpoint) {
  std::string text = endpoint.text();
  std::replace(text.begin(), text.end(), ':', '-');
  return text;
}

std::string_view without_angles(std::string_view text) {
  return text.starts_with('<') && text.ends_with('>') ? text.substr(1, text.size() - 2) : text;
}

Result<> set_parameter(Address& address, std::string_view name, const std::string& value) {
  if (name == "addrs") address.alternatives = TRY(parse_alternatives(value));
  if (name == "alias") address.alias = value;
  if (name == "sock") address.shared_port_id = value;
  if (name == "CCBID") address.ccb_ids = split(value, " ");
  if (name == "PrivNet") address.private_network = value;
  if (name == "noUDP") address.no_udp = true;
  if (name == "PrivAddr") {
    const std::string_view inner = without_angles(value);
    address.private_endpoint = TRY(parse_endpoint(inner.substr(0, inner.find('?')), address.primary.port));
  }
  return {};
}

Result<Address> parse_address(std::string_view text, std::uint16_t default_port) {
  const std::size_t question = text.find('?');
  Address address{.primary = TRY(parse_endpoint(text.substr(0, question), default_port))};
  if (question == std::string_view::npos) return address;
  for (const std::string& parameter : split(text.substr(question + 1), "&;")) {
    const std::size_t equals = parameter.find('=');
    const std::string value = equals == std::string::npos ? "" : parameter.substr(equals + 1);
    TRY(set_parameter(address, parameter.substr(0, equals), TRY(percent_decoded(value))));
  }
  return address;
}

}  // namespace

std::optional<Ip> Ip::parse(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated(text);
  if (in_addr v4{}; inet_pton(AF_INET, terminated.c_str(), &v4) == 1) return mapped_v4(v4);
  if (Ip ip; inet_pton(AF_INET6, terminated.c_str(), ip.bytes.data()) == 1) return ip;
  return std::nullopt;
}

std::optional<Ip> Ip::from(const sockaddr& address) {
  if (address.sa_family == AF_INET) return mapped_v4(reinterpret_cast<const sockaddr_in&>(address).sin_addr);
  if (address.sa_family != AF_INET6) return std::nullopt;
  Ip ip;
  std::memcpy(ip.bytes.data(), &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr, ip.bytes.size());
  return ip;
}

bool Ip::is_v4() const { return std::equal(kV4Prefix.begin(), kV4Prefix.end(), bytes.begin()); }

bool Ip::is_loopback() const {
  return is_v4() ? bytes[12] == 127 : std::memcmp(bytes.data(), &in6addr_loopback, bytes.size()) == 0;
}

bool Ip::is_link_local() const {
  return is_v4() ? bytes[12] == 169 && bytes[13] == 254 : bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80;
}

bool Ip::is_private() const {
  if (!is_v4()) return (bytes[0] & 0xfe) == 0xfc;
  return bytes[12] == 10 || (bytes[12] == 172 && (bytes[13] & 0xf0) == 16) ||
         (bytes[12] == 192 && bytes[13] == 168);
}

std::string Ip::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes[is_v4() ? kV4Offset : 0], buffer.data(), buffer.size());
  return buffer.data();
}

std::string Endpoint::text() const {
  if (host.find(':') != std::string::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

Result<Address> Address::parse(std::string_view text, std::uint16_t default_port) {
  if (text.size() > kMaxAddressBytes) return fail("an address is longer than {} bytes", kMaxAddressBytes);
  auto address = parse_address(without_angles(trim(text)), default_port);
  if (!address) return fail("'{}' is not an address: {}", printable(text), address.error().message);
  return address;
}

std::string Address::text() const {
  std::vector<std::string> parameters;
  const auto add = [&](std::string_view name, std::string_view value) {
    if (!value.empty()) parameters.push_back(fmt::format("{}={}", name, percent_encoded(value)));
  };
  std::vector<std::string> listed(alternatives.size());
  std::transform(alternatives.begin(), alternatives.end(), listed.begin(), alternative_text);

  add("CCBID", join(ccb_ids, " "));
  if (private_endpoint) add("PrivAddr", fmt::format("<{}>", private_endpoint->text()));
  add("PrivNet", private_network);
  add("addrs", join(listed, "+"));
  add("alias", alias);
  if (no_udp) parameters.emplace_back("noUDP");
  add("sock", shared_port_id);
  return fmt::format("<{}{}{}>", primary.text(), parameters.empty() ? "" : "?", join(parameters, "&"));
}

std::vector<Endpoint> Address::routes(std::string_view own_private_network) const {
  std::vector<Endpoint> found;
  const auto add = [&](const Endpoint& endpoint) {
    if (std::find(found.begin(), found.end(), endpoint) == found.end()) found.push_back(endpoint);
  };
  if (private_endpoint && !private_network.empty() && private_network == own_private_network) {
    add(*private_endpoint);
  }
  add(primary);
  for (const Endpoint& endpoint : alternatives) add(endpoint);
  return found;
}

}  // namespace startd::wire
