#include "agent/pool/auth/scitoken.h"

#include <scitokens/scitokens.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/auth/identity_map.h"
#include "probes/base/shared_library.h"
#include "probes/base/text.h"

namespace startd::wire {
namespace {

constexpr const char* kScitokensLibrary = "libSciTokens.so.0";
constexpr std::string_view kIssuerScheme = "https://";

struct Libscitokens : SharedLibrary {
  Libscitokens() : SharedLibrary(kScitokensLibrary) {}

  LIBRARY_FUNCTION(enforcer_acl_free);
  LIBRARY_FUNCTION(enforcer_create);
  LIBRARY_FUNCTION(enforcer_destroy);
  LIBRARY_FUNCTION(enforcer_generate_acls);
  LIBRARY_FUNCTION(scitoken_deserialize);
  LIBRARY_FUNCTION(scitoken_destroy);
  LIBRARY_FUNCTION(scitoken_get_claim_string);
};

// Only from release 1.0 on. Before, the keys are kept in the account's own ~/.cache, if it has one.
struct ScitokensConfiguration : SharedLibrary {
  ScitokensConfiguration() : SharedLibrary(kScitokensLibrary) {}

  using Setter = int (*)(const char* key, const char* value, char** problem);
  Setter set = reinterpret_cast<Setter>(address_of("scitoken_config_set_str"));
};

// Takes over a string that the library has allocated.
std::string take_scitokens_text(char*& text) {
  std::string copy = text != nullptr ? text : "";
  std::free(std::exchange(text, nullptr));
  return copy;
}

void choose_key_cache(const std::string& folder) {
  const ScitokensConfiguration configuration;
  if (!configuration.loaded() || folder.empty()) return;
  char* problem = nullptr;
  configuration.set("keycache.cache_home", folder.c_str(), &problem);
  take_scitokens_text(problem);  // the library then keeps to its own choice
}

}  // namespace

Result<ScitokenClaims> ScitokenClaims::parse(std::string_view token) {
  if (token.size() > kMaxScitokenBytes) return fail("it is longer than {} bytes", kMaxScitokenBytes);
  const std::vector<std::string> parts = split(token, ".");
  if (parts.size() != 3 || token.find('\0') != std::string_view::npos)
    return fail("it is not a JSON web token");
  TRY(parse_token_part(parts[0]));
  const classad::Ad ad = TRY(parse_token_part(parts[1]));
  ScitokenClaims claims{.issuer = ad.string("iss").value_or(""),
                        .subject = ad.string("sub").value_or(""),
                        .expires = ad.integer("exp"),
                        .scopes = split(ad.string("scope").value_or(""), " ")};
  if (!claims.issuer.starts_with(kIssuerScheme) || claims.subject.empty())
    return fail("it names no https:// issuer or no subject");
  // Anyone can be an issuer, and the map's patterns are often not anchored.
  const std::string name = claims.name();
  if (name.size() > kMaxProvedNameBytes || printable(name) != name ||
      claims.issuer.find(',') != std::string::npos ||
      name.find(',', name.find(kIssuerScheme, 1)) != std::string::npos) {
    return fail("its issuer and subject could be taken for others");
  }
  return claims;
}

std::vector<std::string> levels_of_foreign_scopes(const std::vector<std::string>& scopes) {
  std::vector<std::string> levels = levels_of_scopes(scopes);
  const auto has = [&](std::string_view scope) { return std::ranges::find(scopes, scope) != scopes.end(); };
  if (has("compute.read")) levels.emplace_back("READ");
  if (has("compute.create") && has("compute.modify") && has("compute.cancel")) levels.emplace_back("WRITE");
  return levels;
}

Result<std::vector<std::string>> verify_scitoken(const std::string& token, const ScitokenClaims& claims,
                                                 const ScitokenPolicy& policy) {
  static const Libscitokens lib;
  TRY(lib.loaded());
  static std::once_flag configured;
  std::call_once(configured, choose_key_cache, policy.cache_folder);

  char* text = nullptr;
  const auto failure = [&](std::string_view what) {
    return fail("{}: {}", what, printable(take_scitokens_text(text).substr(0, kMaxProvedNameBytes)));
  };
  const std::array<const char*, 2> issuers{claims.issuer.c_str(), nullptr};
  SciToken parsed = nullptr;
  if (lib.scitoken_deserialize(token.c_str(), &parsed, issuers.data(), &text) != 0)
    return failure("cannot be verified with its issuer's keys");
  const std::shared_ptr<void> verified(parsed, lib.scitoken_destroy);

  // Two parsers have read the token, and only the library's reading is proved.
  for (const auto& [claim, ours] : {std::pair("iss", claims.issuer), std::pair("sub", claims.subject)}) {
    char* value = nullptr;
    if (lib.scitoken_get_claim_string(parsed, claim, &value, &text) != 0) return failure("lacks a claim");
    if (take_scitokens_text(value) != ours) return fail("has two values for '{}'", claim);
  }

  std::vector<const char*> audiences;
  audiences.reserve(policy.audiences.size() + 1);
  for (const std::string& audience : policy.audiences) audiences.push_back(audience.c_str());
  audiences.push_back(nullptr);
  const std::unique_ptr<void, decltype(lib.enforcer_destroy)> enforcer(
      lib.enforcer_create(claims.issuer.c_str(), audiences.data(), &text), lib.enforcer_destroy);
  if (!enforcer) return failure("cannot be checked");
  Acl* rights = nullptr;
  if (lib.enforcer_generate_acls(enforcer.get(), parsed, &rights, &text) != 0) {
    const Error why = failure("is not for SCITOKENS_SERVER_AUDIENCE, or follows no known profile");
    const auto names_it = [&](const std::string& issuer) { return issuer == "*" || issuer == claims.issuer; };
    if (std::ranges::none_of(policy.foreign_issuers, names_it)) return why;
    return levels_of_foreign_scopes(claims.scopes);
  }
  std::vector<std::string> scopes;
  for (const Acl* right = rights; right != nullptr && right->authz != nullptr && right->resource != nullptr;
       ++right) {
    scopes.push_back(fmt::format("{}:{}", right->authz, right->resource));
  }
  if (rights != nullptr) lib.enforcer_acl_free(rights);
  return levels_of_scopes(scopes);
}

std::string explain_refused_scitoken(std::string_view token, std::int64_t now) {
  const Result<ScitokenClaims> claims = ScitokenClaims::parse(token);
  if (!claims) return claims.error().message;
  if (claims->expires && *claims->expires <= now) return "it has expired";
  return fmt::format(
      "it must map {} in its CERTIFICATE_MAPFILE, reach that issuer, and have the token's audience in its "
      "SCITOKENS_SERVER_AUDIENCE",
      claims->name());
}

}  // namespace startd::wire
