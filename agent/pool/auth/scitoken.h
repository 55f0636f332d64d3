// SCITOKENS: what a bearer token says, and whether its issuer has signed that.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"

namespace startd::wire {

inline constexpr std::size_t kMaxScitokenBytes = std::size_t{64} << 10;

// Unproved.
struct ScitokenClaims {
  // Refuses a token whose name() could pass for another issuer's. A failure does not quote the token.
  static Result<ScitokenClaims> parse(std::string_view token);

  // As CERTIFICATE_MAPFILE has it.
  std::string name() const { return issuer + "," + subject; }

  std::string issuer;
  std::string subject;
  std::optional<std::int64_t> expires;
  std::vector<std::string> scopes;
};

struct ScitokenPolicy {
  std::vector<std::string> audiences;        // SCITOKENS_SERVER_AUDIENCE
  std::vector<std::string> foreign_issuers;  // whose tokens need follow no profile; "*" for all
  std::string cache_folder;                  // for the issuers' keys; empty: the library's choice
};

// The levels, such as "READ", that the scopes of a token without a profile stand for.
std::vector<std::string> levels_of_foreign_scopes(const std::vector<std::string>& scopes);

// Gives the levels to which the token is limited. Loads scitokens-cpp, which may ask the issuer for its keys:
// so call it only for an issuer that the site has named, and where it may block.
Result<std::vector<std::string>> verify_scitoken(const std::string& token, const ScitokenClaims& claims,
                                                 const ScitokenPolicy& policy);

// Why a server may have refused our own token.
std::string explain_refused_scitoken(std::string_view token, std::int64_t now);

}  // namespace startd::wire
