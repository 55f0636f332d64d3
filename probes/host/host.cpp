#include "probes/host/host.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <mutex>

#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::probes {
namespace {

// A word of a distribution's long name, and HTCondor's name for it. The first match wins.
constexpr std::pair<std::string_view, std::string_view> kDistributions[] = {{"red hat", "RedHat"},
                                                                            {"fedora", "Fedora"},
                                                                            {"ubuntu", "Ubuntu"},
                                                                            {"debian", "Debian"},
                                                                            {"scientific", "SL"},
                                                                            {"centos", "CentOS"},
                                                                            {"rocky", "Rocky"},
                                                                            {"almalinux", "AlmaLinux"},
                                                                            {"amazon linux", "AmazonLinux"},
                                                                            {"opensuse", "openSUSE"},
                                                                            {"suse", "SUSE"}};

std::optional<std::string> distribution_in(std::string_view long_name) {
  const std::string lower = to_lower(long_name);
  for (const auto& [word, name] : kDistributions) {
    if (lower.find(word) != std::string::npos) return std::string(name);
  }
  return std::nullopt;
}

std::string os_release_value(const std::string& root, std::string_view key) {
  const std::string text =
      read_file(root + "/etc/os-release").value_or(read_file(root + "/usr/lib/os-release").value_or(""));
  std::string value(value_after(text, key));
  std::erase_if(value, [](char c) { return c == '"' || c == '\''; });
  return value;
}

// HTCondor prefers these files to os-release (condor_sysapi/arch.cpp, 25.7.2), and they word the name
// differently.
std::string os_long_name(const std::string& root) {
  for (const char* path : {"/etc/issue", "/etc/redhat-release", "/etc/system-release", "/etc/issue.net"}) {
    const std::string text = read_file(root + path).value_or("");
    std::string_view line = trim(std::string_view(text).substr(0, text.find('\n')));
    while (line.ends_with("\\n") || line.ends_with("\\l")) line = trim(line.substr(0, line.size() - 2));
    if (distribution_in(line)) return std::string(line);
  }
  const std::string pretty_name = os_release_value(root, "PRETTY_NAME=");
  return pretty_name.empty() ? "Unknown" : pretty_name;
}

// Takes up to `limit` digits from the front of the text.
int take_digits(std::string_view& text, int limit) {
  int number = 0;
  for (; limit > 0 && !text.empty() && is_digit(text.front()); --limit, text.remove_prefix(1)) {
    number = number * 10 + (text.front() - '0');
  }
  return number;
}

// 0 is unusable; then loopback, private and public, as HTCondor ranks them.
int address_rank(const std::string& address) {
  std::array<unsigned char, 16> bytes{};
  if (inet_pton(AF_INET, address.c_str(), bytes.data()) == 1) {
    if (bytes[0] == 169 && bytes[1] == 254) return 0;
    if (bytes[0] == 127) return 1;
    const bool is_private =
        bytes[0] == 10 || (bytes[0] == 172 && bytes[1] / 16 == 1) || (bytes[0] == 192 && bytes[1] == 168);
    return is_private ? 2 : 3;
  }
  if (inet_pton(AF_INET6, address.c_str(), bytes.data()) != 1 || bytes[0] >= 0xfe) return 0;
  if (bytes[0] == 0) return 1;
  return bytes[0] >= 0xfc ? 2 : 3;
}

// The first answer is kept, so that a name server that fails for a while does not rename the node.
std::string name_in_dns(const std::string& nodename) {
  static std::mutex guard;
  static std::map<std::string, std::string> known;
  const std::lock_guard lock(guard);
  if (known.contains(nodename)) return known[nodename];
  addrinfo wanted{};
  wanted.ai_flags = AI_CANONNAME;
  addrinfo* found = nullptr;
  if (getaddrinfo(nodename.c_str(), nullptr, &wanted, &found) != 0) return known[nodename] = nodename;
  const std::string name = found->ai_canonname != nullptr ? found->ai_canonname : "";
  freeaddrinfo(found);
  return known[nodename] =
             name.find('.') != std::string::npos && !name.starts_with("localhost") ? name : nodename;
}

// The first name with a domain on the line of /etc/hosts that lists this host. Without such a line, DNS's.
std::string full_name_of(const std::string& nodename, const std::string& root) {
  if (nodename.find('.') != std::string::npos) return nodename;
  const std::string hosts = read_file(root + "/etc/hosts").value_or("");
  bool is_listed = false;
  for (const std::string_view line : split_lines(hosts)) {
    if (line.find(nodename) == std::string_view::npos) continue;
    const std::vector<std::string> words = split(line.substr(0, line.find('#')));
    if (std::find(words.begin(), words.end(), nodename) == words.end()) continue;
    is_listed = true;
    for (std::size_t i = 1; i < words.size(); ++i) {
      if (words[i].find('.') != std::string::npos && !words[i].starts_with("localhost")) return words[i];
    }
  }
  return is_listed || !root.empty() ? nodename : name_in_dns(nodename);
}

}  // namespace

Utsname read_utsname() {
  utsname names{};
  uname(&names);
  return {names.sysname, names.nodename, names.release, names.version, names.machine};
}

std::string condor_arch(std::string_view machine) {
  if (machine == "x86_64" || machine == "amd64") return "X86_64";
  if (machine.size() == 4 && machine.starts_with('i') && machine.ends_with("86")) return "INTEL";
  if (machine == "ppc" || machine == "ppc64" || machine == "ia64") return to_upper(machine);
  return std::string(machine);
}

OperatingSystem read_operating_system(const std::string& root) {
  OperatingSystem os;
  os.long_name = printable(os_long_name(root));
  os.name = os.short_name = distribution_in(os.long_name).value_or("LINUX");
  std::string_view version = os.long_name;
  version.remove_prefix(std::min(version.find_first_of("0123456789"), version.size()));
  os.major_version = take_digits(version, 6);
  os.version = os.major_version * 100;
  if (version.starts_with('.')) {
    version.remove_prefix(1);
    os.version += take_digits(version, 2);
  }
  os.and_version = fmt::format("{}{}", os.name, os.major_version);
  return os;
}

std::vector<std::string> read_interface_addresses() {
  std::vector<std::string> addresses;
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_UP) == 0) continue;
    const int family = entry->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    const void* bytes = &reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr;
    if (family == AF_INET6) bytes = &reinterpret_cast<const sockaddr_in6*>(entry->ifa_addr)->sin6_addr;
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (inet_ntop(family, bytes, text.data(), text.size()) != nullptr) addresses.emplace_back(text.data());
  }
  freeifaddrs(first);
  return addresses;
}

HostNames host_names(const std::string& nodename, const std::vector<std::string>& addresses,
                     const std::string& root) {
  HostNames names{.short_name = nodename.substr(0, nodename.find('.')),
                  .full_name = full_name_of(nodename, root)};
  for (const std::string& address : addresses) {
    std::string& best = address.find(':') == std::string::npos ? names.ipv4_address : names.ipv6_address;
    if (address_rank(address) > address_rank(best)) best = address;
  }
  // Like HTCondor, prefer IPv4 wherever it reaches past this host.
  const bool use_ipv6 = address_rank(names.ipv4_address) <= 1 && address_rank(names.ipv6_address) > 1;
  names.ip_address = use_ipv6 ? names.ipv6_address : names.ipv4_address;
  if (names.ip_address.empty()) names.ip_address = "127.0.0.1";
  return names;
}

MemorySizes read_memory_sizes(const std::string& root) {
  const std::string text = read_file(root + "/proc/meminfo").value_or("");
  const auto bytes = [&](std::string_view key) {
    return parse_size(value_after(text, key), kKiB).value_or(0);
  };
  const std::int64_t ram = bytes("MemTotal:");
  return {ram > 0 ? ram : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), bytes("SwapTotal:")};
}

bool lists_signal(std::string_view status, std::string_view mask, int signal) {
  const std::string digits(value_after(status, mask));
  return (std::strtoull(digits.c_str(), nullptr, 16) >> (signal - 1) & 1) != 0;
}

std::string_view value_after(std::string_view text, std::string_view key) {
  for (std::size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    const std::string_view rest = text.substr(at + key.size());
    if (at == 0 || text[at - 1] == '\n') return trim(rest.substr(0, rest.find('\n')));
  }
  return {};
}

}  // namespace startd::probes
