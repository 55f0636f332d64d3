#include "agent/pool/auth/token.h"

#include <algorithm>

#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/wire/crypto.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"

namespace startd::wire {
namespace {

// A constant of the protocol (condor_io/condor_auth_passwd.cpp).
constexpr std::string_view kProofSeed{
    "\x3e\x4a\x50\x20\x47\xd5\xf4\xe5\xdc\x7c\x69\xbb\x52\x10\xcb\xb6\x16\x7a\xdd\x80\x84\xf7\xdd\x9e"
    "\xf3\xad\x2c\xca\x71\xd2\x83\xdd\x11\x4a\x4f\xbb\x7b\x1e\xe9\x0a\xdf\xa8\x62\xc4\x43\x04\xde\x54"
    "\x73\xa3\x17\x2f\x73\x5c\x2c\xbb\x6e\x77\x5b\x5d\x40\xd3\x9f\xac\xe8\x73\x18\x25\x23\xf9\x25\x2b"
    "\x62\x3b\xe0\xd4\xb1\x67\xa3\xa8\x04\x0c\xac\xfe\xe9\xee\x3d\xa0\x2c\x0a\xbb\xf4\xd9\xd8\xb1\x1f"
    "\x89\x00\x4c\x94\x39\x23\xce\x5d\x95\x08\xbb\x3f\x04\xbc\x66\xa3\xfa\x20\xa1\x3a\x41\x6c\x5e\x6f"
    "\x4e\x0d\x31\x87\xd4\x5f\xc7\x83\x35\xc5\xe4\x85\xdb\x2c\x5a\x37\x17\x97\x0c\xc2\x6e\x7b\x6b\x9d"
    "\x19\x65\xb4\x7a\x67\xdf\x77\xa3\x1f\x22\xf0\x8a\x6c\x0b\xa5\x70\x97\xa2\x1a\x9c\xa7\xc6\x04\x24"
    "\xf7\x27\x39\xab\x5c\xb9\x15\xa4\x18\x5b\xd1\x09\x82\x8e\x35\xe4\x21\x08\xab\x85\x1c\x08\xa3\xdf"
    "\xfd\xe0\xe3\xb0\x6f\x3d\x39\x38\xcd\xad\x6d\xf6\xef\x9a\x6f\x6d\xc2\xcb\x74\xf0\x22\x85\x12\xeb"
    "\x7a\x3d\x68\x23\x01\x06\x84\xb0\x15\xc1\x2a\xc3\x01\x4c\x4f\x9f\x93\x8e\x38\x4d\xad\x1e\x3b\xd7"
    "\x45\xff\x8c\x14\x1f\xd7\x0b\x46\x5b\xa8\xaf\x5d\x1b\x98\xb4\xb1",
    256};
constexpr std::string_view kScrambleMask = "\xde\xad\xbe\xef";
constexpr std::int64_t kOwnTokenSeconds = 300;

std::string unscrambled(std::string_view content, bool is_password) {
  std::string secret(content);
  for (std::size_t i = 0; i < secret.size(); ++i) {
    secret[i] = static_cast<char>(secret[i] ^ kScrambleMask[i % kScrambleMask.size()]);
  }
  return is_password ? secret.substr(0, secret.find('\0')) : secret;
}

Result<> check_fit(const TokenBody& token, std::string_view issuer, const std::vector<std::string>& key_ids,
                   std::int64_t now) {
  if (!issuer.empty() && token.issuer != issuer) {
    return fail("is for the trust domain '{}', not '{}'", printable(token.issuer), printable(issuer));
  }
  if (!key_ids.empty() && std::find(key_ids.begin(), key_ids.end(), token.key_id) == key_ids.end()) {
    return fail("is signed with the key '{}', and the peer has only {}", printable(token.key_id),
                printable(join(key_ids, ", ")));
  }
  if (token.expires && *token.expires <= now) return fail("has expired");
  return {};
}

}  // namespace

Result<TokenBody> TokenBody::parse(std::string_view text) {
  if (text.size() > kMaxTokenBytes) return fail("it is longer than {} bytes", kMaxTokenBytes);
  const std::size_t dot = text.find('.');
  if (dot == std::string_view::npos) return fail("it is not a JSON web token");
  const classad::Ad header = TRY(parse_token_part(text.substr(0, dot)));
  classad::Ad claims = TRY(parse_token_part(text.substr(dot + 1)));
  if (header.string("alg") != "HS256") return fail("it is not signed with HS256");

  TokenBody body{.text = std::string(text),
                 .key_id = header.string("kid").value_or(""),
                 .issuer = claims.string("iss").value_or(""),
                 .subject = claims.string("sub").value_or("")};
  if (body.key_id.empty() || body.subject.empty()) return fail("it names no key or no subject");
  if (claims.contains("exp")) body.expires = claims.integer("exp").value_or(0);
  if (claims.contains("scope"))
    body.scopes = levels_of_scopes(split(claims.string("scope").value_or(""), " "));
  body.claims = std::move(claims);
  return body;
}

Result<Token> parse_token_line(std::string_view line, std::string origin) {
  line = trim(line.substr(0, line.find('#')));
  if (line.find_first_of(kWhitespace) != std::string_view::npos) return fail("it has other text beside it");
  const std::size_t dot = line.rfind('.');
  auto body = TRY(TokenBody::parse(line.substr(0, dot)));
  auto signature = from_base64(line.substr(dot + 1));
  if (!signature || signature->empty()) return fail("it has no signature");
  return Token{std::move(body), *std::move(signature), std::move(origin)};
}

std::vector<std::string> Keyring::add_tokens(std::string_view file_name, std::string_view content) {
  std::vector<std::string> problems;
  int number = 0;
  for (const std::string_view untrimmed : split_lines(without_byte_order_mark(content))) {
    ++number;
    const std::string_view line = trim(untrimmed);
    if (line.empty() || line.starts_with('#')) continue;
    auto token = parse_token_line(line, fmt::format("the token in '{}'", file_name));
    if (token) {
      tokens_.push_back(*std::move(token));
    } else {
      problems.push_back(
          fmt::format("{}, line {}: not a token: {}", file_name, number, token.error().message));
    }
  }
  return problems;
}

Result<std::string> Keyring::user_of_principal(std::string_view principal,
                                               std::string_view uid_domain) const {
  std::string user = TRY(kerberos.names.user_for(principal));
  return map.user_for("KERBEROS", principal, uid_domain).value_or(std::move(user));
}

Result<> Keyring::set_password(std::string_view content) {
  password_ = unscrambled(content, true);
  return password_.empty() ? fail("the password in SEC_PASSWORD_FILE is empty") : Result<>();
}

Result<> Keyring::add_signing_key(const std::string& key_id, std::string_view content, bool is_password) {
  const std::string key = unscrambled(content, is_password);
  if (key.empty()) return fail("the signing key '{}' is empty", key_id);
  // HTCondor doubles the key that once was the pool's password (condor_utils/token_utils.cpp, 23.9.6).
  jwt_keys_[key_id] = hkdf(key_id == "POOL" ? key + key : key, "htcondor", "master jwt");
  return {};
}

std::vector<std::string> Keyring::key_ids() const {
  std::vector<std::string> ids;
  ids.reserve(jwt_keys_.size());
  for (const auto& [id, key] : jwt_keys_) ids.push_back(id);
  return ids;
}

Result<std::string> Keyring::signature_of(const TokenBody& body) const {
  const auto key = jwt_keys_.find(body.key_id);
  if (key == jwt_keys_.end()) return fail("this node lacks the key that signed it");
  return hmac_sha256(key->second, body.text);
}

Result<Token> Keyring::issue(const std::string& key_id, std::string_view claims) const {
  const std::string header = fmt::format(R"({{"alg":"HS256","kid":{}}})", classad::json_quoted(key_id));
  TokenBody body = TRY(TokenBody::parse(to_base64_url(header) + "." + to_base64_url(claims)));
  std::string signature = TRY(signature_of(body));
  return Token{std::move(body), std::move(signature), fmt::format("the signing key '{}'", key_id)};
}

Result<std::vector<Token>> Keyring::tokens_for(std::string_view issuer,
                                               const std::vector<std::string>& key_ids,
                                               std::int64_t now) const {
  std::vector<Token> fitting;
  std::vector<std::string> misfits;
  for (const Token& token : tokens_) {
    if (const auto fit = check_fit(token.body, issuer, key_ids, now)) {
      fitting.push_back(token);
    } else {
      misfits.push_back(fmt::format("{} {}", token.origin, fit.error().message));
    }
  }
  if (!fitting.empty()) return fitting;

  const std::string claims = fmt::format(R"({{"exp":{},"iat":{},"iss":{},"sub":"condor@password"}})",
                                         now + kOwnTokenSeconds, now, classad::json_quoted(issuer));
  for (const std::string& key_id : key_ids) {
    if (auto own = issue(key_id, claims)) return std::vector{*std::move(own)};
  }
  return Error{misfits.empty() ? "this node has no token" : join(misfits, "; "), ENOKEY};
}

TokenProof::TokenProof(const TokenBody& body, std::string_view signature)
    : subject_(body.subject), key_(hkdf(signature, std::string(kProofSeed) + body.text, "master ka")) {}

TokenProof::TokenProof(std::string user, std::string_view password)
    : subject_(std::move(user)), key_(hmac_sha1(kProofSeed, fmt::format("{0}{0}", password))) {}

std::string TokenProof::of_server(std::string_view server_name, std::string_view client_nonce,
                                  std::string_view server_nonce) const {
  return hmac_sha1(key_, fmt::format("{} {}{}{}{}", subject_, server_name, '\0', client_nonce, server_nonce));
}

std::string TokenProof::of_client(std::string_view server_nonce) const {
  return hmac_sha1(key_, fmt::format("{}{}{}", subject_, '\0', server_nonce));
}

}  // namespace startd::wire
