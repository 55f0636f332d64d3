#include "agent/pool/auth/handshake_ad.h"

#include <algorithm>

#include "agent/pool/wire/crypto.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"

namespace startd::wire {

std::string_view name_of_method(std::int64_t method) {
  switch (method) {
    case kClaimMethod: return "CLAIMTOBE";
    case kFsMethod: return "FS";
    case kKerberosMethod: return "KERBEROS";
    case kSslMethod: return "SSL";
    case kPasswordMethod: return "PASSWORD";
    case kScitokensMethod: return "SCITOKENS";
    default: return "TOKEN";
  }
}

std::vector<std::int64_t> parse_methods(std::string_view list) {
  std::vector<std::int64_t> methods;
  for (std::string name : split(to_upper(list))) {
    if (name == "TOKENS" || name == "IDTOKEN" || name == "IDTOKENS") name = "TOKEN";
    if (name == "SCITOKEN") name = "SCITOKENS";
    for (const std::int64_t method : {kClaimMethod, kFsMethod, kKerberosMethod, kSslMethod, kPasswordMethod,
                                      kTokenMethod, kScitokensMethod}) {
      if (name == name_of_method(method) && std::ranges::count(methods, method) == 0)
        methods.push_back(method);
    }
  }
  return methods;
}

std::string list_of_methods(const std::vector<std::int64_t>& methods) {
  std::string list;
  for (const std::int64_t method : methods)
    list += fmt::format("{}{}", list.empty() ? "" : ",", name_of_method(method));
  return list;
}

classad::Ad literals_of(const classad::Ad& ad) {
  std::vector<classad::Attribute> literals;
  for (const auto& [name, expr] : ad) literals.push_back({name, expr.is_literal() ? expr : classad::Expr()});
  return classad::Ad(std::move(literals));
}

Result<classad::Ad> read_handshake_ad(MessageReader& message) {
  return literals_of(TRY(message.ad(kMaxHandshakeAttributes)));
}

bool list_has(const classad::Ad& ad, std::string_view attribute, std::string_view item) {
  const auto items = split(ad.string(attribute).value_or(""));
  return std::any_of(items.begin(), items.end(), [&](const auto& each) { return equals_nocase(each, item); });
}

std::string make_nonce() { return to_base64(random_bytes(33)); }

void write_counted_string(MessageWriter& message, std::string_view text) {
  message.integer(static_cast<std::int64_t>(text.size())).string(text);
}

void write_counted_bytes(MessageWriter& message, std::string_view bytes) {
  message.integer(static_cast<std::int64_t>(bytes.size())).bytes(bytes);
}

Result<std::string> read_counted_string(MessageReader& message) {
  TRY(message.integer());
  return message.string();
}

Result<std::string> read_counted_bytes(MessageReader& message) {
  const std::int64_t size = TRY(message.integer());
  return std::string(TRY(message.bytes(size)));
}

Result<classad::Ad> parse_token_part(std::string_view encoded) {
  const auto json = from_base64(encoded);
  if (!json || !trim(*json).starts_with('{')) return fail("it is not a JSON web token");
  const auto parsed = classad::parse_ad(*json);
  if (!parsed) return fail("its JSON does not parse");
  return literals_of(*parsed);
}

std::vector<std::string> levels_of_scopes(const std::vector<std::string>& scopes) {
  constexpr std::string_view kPrefix = "condor:/";
  std::vector<std::string> levels;
  for (const std::string& scope : scopes) {
    if (scope.starts_with(kPrefix)) levels.push_back(to_upper(scope.substr(kPrefix.size())));
  }
  return levels;
}

std::string password_user(std::string_view peer_version, std::string_view uid_domain) {
  return version_is_at_least(peer_version, 23, 9) ? "condor@password"
                                                  : fmt::format("condor_pool@{}", uid_domain);
}

bool version_is_at_least(std::string_view version, int major, int minor) {
  const auto words = split(version, " .");
  if (words.size() < 3) return false;
  const std::pair found(parse_integer(words[1]).value_or(0), parse_integer(words[2]).value_or(0));
  return found >= std::pair<std::int64_t, std::int64_t>(major, minor);
}

}  // namespace startd::wire
