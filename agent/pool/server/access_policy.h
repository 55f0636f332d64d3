// Who may do what: HTCondor's ALLOW_* and DENY_* lists. Only match_hosts() blocks.
//
// An entry is `user@domain/host`, or either half, with `*` as a wildcard. A host is a name, an address or a
// network; `+name` is a netgroup. A level is granted if no entry of its DENY list matches, and either one of
// its ALLOW list does or a level that implies it is granted.
#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "agent/pool/options.h"
#include "agent/pool/wire/address.h"

namespace startd::pool {

enum class Level { anyone, read, write, negotiator, administrator, daemon, config, client };

// As in the names of knobs: "READ".
std::string_view name_of(Level level);

// In any letter case; `*` stands for any text.
bool matches_wildcard(std::string_view pattern, std::string_view text);

inline constexpr std::string_view kAnonymousUser = "unauthenticated@unmapped";

struct Principal {
  std::string user;
  wire::Ip ip;
  // A second name under which an ALLOW or DENY entry may know the same peer.
  std::string alias;
  // The levels to which its token is limited.
  std::optional<std::vector<std::string>> scopes;
  // How it has authenticated, if by one of the methods that a level may rule out.
  std::int64_t method = 0;
  // It holds a claim or a capability, which stands in for an ALLOW entry.
  bool is_invited = false;
  // What it is told or may change depends on every level that it has.
  bool is_asked_about_all_levels = false;
  // Which of host_patterns() it matches, once that has been looked up.
  std::optional<std::set<std::string>> hosts;
};

class AccessPolicy {
 public:
  enum class Decision { granted, denied, depends_on_host_names };

  // A failure names the knob and the entry.
  static Result<AccessPolicy> parse(const AccessOptions& options);

  Decision decide(Level level, const Principal& principal) const;
  // The host names and netgroups in all lists.
  std::set<std::string> host_patterns() const;
  // Asks DNS. A name that an address claims counts only if the name leads back to the address.
  static std::set<std::string> match_hosts(const std::set<std::string>& patterns, const Principal& principal);

 private:
  struct Network {
    wire::Ip base;
    int prefix_bits = 0;  // of the IPv6 form
  };
  struct Entry {
    std::string user;
    std::optional<Network> network;
    std::string host_pattern;  // if there is no network
  };
  struct Lists {
    std::vector<Entry> allow;
    std::vector<Entry> deny;
  };

  static std::optional<Network> parse_network(std::string_view text);
  static Result<Entry> parse_entry(const std::string& text);
  static Result<std::vector<Entry>> parse_list(std::string_view knob, std::string_view text);
  static bool lists(const std::vector<Entry>& entries, const Principal& principal, bool unknown_hosts_match,
                    bool is_allow_list);
  bool grants(Level level, const Principal& principal, bool optimistic) const;

  std::array<Lists, static_cast<std::size_t>(Level::client) + 1> levels_;
};

}  // namespace startd::pool
