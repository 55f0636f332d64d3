// Makes users of the names that certificates, SciTokens, Kerberos and FS prove.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"
#include "slots/classad/user_maps.h"

namespace startd::wire {

inline constexpr std::size_t kMaxProvedNameBytes = 1024;

// CERTIFICATE_MAPFILE
class IdentityMap {
 public:
  // Gives the text that an @include line stands for.
  using Include = std::function<Result<std::string>(const std::string& path)>;

  // As in HTCondor, a bad line is left out. Gives a message for each.
  std::vector<std::string> read(std::string_view text, bool has_plain_keys, const Include& include);

  bool has_lines_for(std::string_view method) const;
  // "user@domain", by the first line that fits.
  std::optional<std::string> user_for(std::string_view method, std::string_view name,
                                      std::string_view uid_domain) const;

 private:
  // Each is evaluated by itself, so that a long map does not run into the limits of one evaluation.
  struct Line {
    std::string method;
    classad::UserMaps rule;
  };

  void take_file(std::string_view text, const std::string& name, const Include& include);
  Result<> take_line(std::string_view text, const Include& include);

  bool keys_are_patterns_ = true;
  std::vector<Line> lines_;
  std::vector<std::string> problems_;
};

// KERBEROS_SERVER_* and KERBEROS_MAP_FILE
struct KerberosNames {
  // Lines of "REALM = domain". Gives a message for each other line.
  std::vector<std::string> read_realms(std::string_view text);
  // "alice/admin@REALM" is alice, and a host is the daemons' user.
  Result<std::string> user_for(std::string_view principal) const;

  std::string own_principal;  // empty: the service on this host
  std::string service = "host";
  std::string daemon_user;  // empty: "condor", and `own_principal` is nobody special
  // Without them, each realm is its own domain. With them, others are refused.
  std::optional<std::map<std::string, std::string, std::less<>>> domains;
};

}  // namespace startd::wire
