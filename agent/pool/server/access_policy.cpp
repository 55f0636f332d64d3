#include "agent/pool/server/access_policy.h"

#include <netdb.h>

#include <algorithm>
#include <bit>
#include <mutex>

#include "agent/pool/host_name.h"
#include "probes/base/text.h"

namespace startd::pool {
namespace {

constexpr int kAddressBits = 128;
constexpr int kV4Bits = 32;

// Each level with the one that it implies.
constexpr std::array kImplications{
    std::pair(Level::write, Level::read), std::pair(Level::negotiator, Level::read),
    std::pair(Level::administrator, Level::write), std::pair(Level::daemon, Level::write),
    std::pair(Level::config, Level::read)};

bool scopes_cover(const std::vector<std::string>& scopes, Level level) {
  const auto names_it = [&](const std::string& scope) {
    return scope == name_of(level) || (level == Level::read && scope.starts_with("ADVERTISE_"));
  };
  return std::any_of(scopes.begin(), scopes.end(), names_it) ||
         std::any_of(kImplications.begin(), kImplications.end(),
                     [&](auto rule) { return rule.second == level && scopes_cover(scopes, rule.first); });
}

bool share_prefix(const wire::Ip& a, const wire::Ip& b, int bits) {
  for (std::size_t i = 0; bits > 0; ++i, bits -= 8) {
    if ((a.bytes[i] ^ b.bytes[i]) >> std::max(0, 8 - bits)) return false;
  }
  return true;
}

// "24" or "255.255.255.0".
std::optional<std::int64_t> parse_mask(std::string_view text) {
  const auto mask = wire::Ip::parse(text);
  if (!mask || !mask->is_v4()) return parse_integer(text);
  std::uint32_t value = 0;
  for (const std::uint8_t byte : mask->bytes) value = value << 8 | byte;
  if (std::countl_one(value) != std::popcount(value)) return std::nullopt;
  return std::popcount(value);
}

// HTCondor takes the pool password's old user for the same as "condor".
std::string without_pool_name(const std::string& user) {
  constexpr std::string_view kOldName = "condor_pool@";
  return starts_with_nocase(user, kOldName) ? "condor@" + user.substr(kOldName.size()) : user;
}

// A map may put a name of the peer's choice before its domain, and "condor@x@users" is not one of "condor@*".
bool matches_by_halves(std::string_view pattern, std::string_view user) {
  const std::size_t in_pattern = pattern.rfind('@');
  const std::size_t in_user = user.rfind('@');
  if (in_pattern == std::string_view::npos || in_user == std::string_view::npos)
    return matches_wildcard(pattern, user);
  return matches_wildcard(pattern.substr(0, in_pattern), user.substr(0, in_user)) &&
         matches_wildcard(pattern.substr(in_pattern), user.substr(in_user));
}

bool is_in_netgroup(const std::string& group, const std::string& host, const std::string& user) {
  static std::mutex one_at_a_time;  // innetgr() is not safe in threads
  const std::lock_guard lock(one_at_a_time);
  const std::size_t at = user.find('@');
  return innetgr(group.c_str(), host.c_str(), user.substr(0, at).c_str(), user.substr(at + 1).c_str()) == 1;
}

}  // namespace

std::string_view name_of(Level level) {
  constexpr std::array kNames{"ALLOW",         "READ",   "WRITE",  "NEGOTIATOR",
                              "ADMINISTRATOR", "DAEMON", "CONFIG", "CLIENT"};
  return kNames[static_cast<std::size_t>(level)];
}

bool matches_wildcard(std::string_view pattern, std::string_view text) {
  const std::size_t first = pattern.find('*');
  if (first == std::string_view::npos) return equals_nocase(pattern, text);
  const std::size_t last = pattern.rfind('*');
  const std::string_view head = pattern.substr(0, first);
  const std::string_view tail = pattern.substr(last + 1);
  if (text.size() < head.size() + tail.size() || !starts_with_nocase(text, head) ||
      !ends_with_nocase(text, tail)) {
    return false;
  }
  const std::string middle = to_lower(text.substr(head.size(), text.size() - head.size() - tail.size()));
  std::size_t position = 0;
  for (const std::string& piece : split(to_lower(pattern.substr(first, last - first)), "*")) {
    position = middle.find(piece, position);
    if (position == std::string::npos) return false;
    position += piece.size();
  }
  return true;
}

std::optional<AccessPolicy::Network> AccessPolicy::parse_network(std::string_view text) {
  if (text == "*") return Network{};
  if (text.ends_with(".*") || text.ends_with(":*")) {
    const bool v4 = text.ends_with(".*");
    std::vector<std::string> parts = split(text, v4 ? ".*" : ":*");
    const int given = static_cast<int>(parts.size());
    if (parts.size() >= (v4 ? 4U : 8U)) return std::nullopt;
    parts.resize(v4 ? 4 : 8, "0");
    const auto base = wire::Ip::parse(join(parts, v4 ? "." : ":"));
    if (!base) return std::nullopt;
    return Network{*base, v4 ? kAddressBits - kV4Bits + 8 * given : 16 * given};
  }
  const std::size_t slash = text.find('/');
  const auto base = wire::Ip::parse(text.substr(0, slash));
  if (!base) return std::nullopt;
  if (slash == std::string_view::npos) return Network{*base, kAddressBits};
  const int width = base->is_v4() ? kV4Bits : kAddressBits;
  const auto bits = parse_mask(text.substr(slash + 1));
  if (!bits || *bits < 0 || *bits > width) return std::nullopt;
  return Network{*base, kAddressBits - width + static_cast<int>(*bits)};
}

Result<AccessPolicy::Entry> AccessPolicy::parse_entry(const std::string& text) {
  if (text.starts_with('+')) return Entry{.user = "*", .host_pattern = text};
  const std::size_t slash = text.find('/');
  const std::string left = text.substr(0, slash);
  const bool names_user =
      slash == std::string::npos ? left.find('@') != std::string::npos : !wire::Ip::parse(left);
  std::string host = text;
  if (names_user) host = slash == std::string::npos ? "*" : text.substr(slash + 1);

  Entry entry{names_user ? without_pool_name(left) : "*", parse_network(host), host};
  if (!entry.network && host.find('/') != std::string::npos) {
    return fail("'{}' is not a network; write it like 192.0.2.0/24", printable(host));
  }
  return entry;
}

Result<std::vector<AccessPolicy::Entry>> AccessPolicy::parse_list(std::string_view knob,
                                                                  std::string_view text) {
  std::vector<Entry> entries;
  for (const std::string& item : split(text)) entries.push_back(TRY(in_context(knob, parse_entry(item))));
  return entries;
}

Result<AccessPolicy> AccessPolicy::parse(const AccessOptions& options) {
  AccessPolicy policy;
  const auto fill = [&](Level level, const AccessLists& given, const char* recommended) -> Result<> {
    Lists& parsed = policy.levels_[static_cast<std::size_t>(level)];
    parsed.allow =
        TRY(parse_list(fmt::format("ALLOW_{}", name_of(level)), given.allow.value_or(recommended)));
    parsed.deny = TRY(parse_list(fmt::format("DENY_{}", name_of(level)), given.deny));
    return {};
  };
  TRY(fill(Level::anyone, {}, "*"));
  TRY(fill(Level::read, options.read, "*"));
  // WRITE implies READ, so its default must not undo a site's ALLOW_READ.
  TRY(fill(Level::write, options.write, options.read.allow.value_or("*") == "*" ? "*" : ""));
  TRY(fill(Level::negotiator, options.negotiator, "condor@*"));
  TRY(fill(Level::administrator, options.administrator, "condor@* root@*"));
  TRY(fill(Level::daemon, options.daemon, "condor@*"));
  TRY(fill(Level::config, options.config, ""));
  TRY(fill(Level::client, options.client, "*"));
  return policy;
}

bool AccessPolicy::lists(const std::vector<Entry>& entries, const Principal& principal,
                         bool unknown_hosts_match, bool is_allow_list) {
  const std::string user = without_pool_name(principal.user);
  return std::any_of(entries.begin(), entries.end(), [&](const Entry& entry) {
    if (!(is_allow_list ? matches_by_halves(entry.user, user) : matches_wildcard(entry.user, user)) &&
        (principal.alias.empty() || !matches_wildcard(entry.user, principal.alias))) {
      return false;
    }
    if (entry.network) return share_prefix(entry.network->base, principal.ip, entry.network->prefix_bits);
    return principal.hosts ? principal.hosts->contains(entry.host_pattern) : unknown_hosts_match;
  });
}

bool AccessPolicy::grants(Level level, const Principal& principal, bool optimistic) const {
  const Lists& rules = levels_[static_cast<std::size_t>(level)];
  if (lists(rules.deny, principal, !optimistic, false)) return false;
  if (principal.is_invited || lists(rules.allow, principal, optimistic, true)) return true;
  return std::any_of(kImplications.begin(), kImplications.end(), [&](auto rule) {
    return rule.second == level && grants(rule.first, principal, optimistic);
  });
}

AccessPolicy::Decision AccessPolicy::decide(Level level, const Principal& principal) const {
  if (level != Level::anyone && principal.scopes && !scopes_cover(*principal.scopes, level)) {
    return Decision::denied;
  }
  if (grants(level, principal, false)) return Decision::granted;
  return grants(level, principal, true) ? Decision::depends_on_host_names : Decision::denied;
}

std::set<std::string> AccessPolicy::host_patterns() const {
  std::set<std::string> patterns;
  for (const Lists& rules : levels_) {
    for (const auto* entries : {&rules.allow, &rules.deny}) {
      for (const Entry& entry : *entries) {
        if (!entry.network) patterns.insert(entry.host_pattern);
      }
    }
  }
  return patterns;
}

std::set<std::string> AccessPolicy::match_hosts(const std::set<std::string>& patterns,
                                                const Principal& principal) {
  const std::string name = host_name_of(principal.ip);
  const auto matches = [&](const std::string& pattern) {
    if (pattern.starts_with('+')) {
      return is_in_netgroup(pattern.substr(1), name.empty() ? principal.ip.text() : name, principal.user);
    }
    if (!name.empty() && matches_wildcard(pattern, name)) return true;
    return pattern.find('*') == std::string::npos && resolves_to(pattern, principal.ip);
  };
  std::set<std::string> matched;
  std::copy_if(patterns.begin(), patterns.end(), std::inserter(matched, matched.end()), matches);
  return matched;
}

}  // namespace startd::pool
