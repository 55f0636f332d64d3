// IDTOKENS and PASSWORD, and the keyring: all that we prove ourselves with, and check others by.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/pool/auth/kerberos.h"
#include "agent/pool/auth/scitoken.h"
#include "agent/pool/auth/tls.h"
#include "probes/base/result.h"
#include "slots/classad/ad.h"

namespace startd::wire {

inline constexpr std::size_t kMaxTokenBytes = std::size_t{16} << 10;

// The part of a token that travels: "header.payload".
struct TokenBody {
  // A failure does not quote the text.
  static Result<TokenBody> parse(std::string_view text);

  std::string text;
  std::string key_id;
  std::string issuer;
  std::string subject;
  std::optional<std::int64_t> expires;
  // The levels it is limited to, such as "READ". Nothing if it has no limit.
  std::optional<std::vector<std::string>> scopes;
  classad::Ad claims;  // literals only
};

struct Token {
  TokenBody body;
  std::string signature;  // the secret
  std::string origin;     // where it came from, for messages
};

// A line of a token file that is neither empty nor a comment. A failure does not quote it.
Result<Token> parse_token_line(std::string_view line, std::string origin);

// What SSL and SCITOKENS take. A null context means that we do not play that part.
struct Certificates {
  TlsContext client;            // shows no certificate
  TlsContext certified_client;  // shows ours
  std::string scitoken;
  TlsContext server;
  ScitokenPolicy scitoken_policy;
};

class Keyring {
 public:
  Certificates certificates;
  KerberosSettings kerberos;
  IdentityMap map;

  Result<std::string> user_of_principal(std::string_view principal, std::string_view uid_domain) const;

  // One token a line, or a comment. Gives a message for each line that is neither.
  std::vector<std::string> add_tokens(std::string_view file_name, std::string_view content);
  // `content` is scrambled, as condor_store_cred writes it.
  Result<> add_signing_key(const std::string& key_id, std::string_view content, bool is_password = false);
  Result<> set_password(std::string_view content);
  // Empty if there is none.
  const std::string& password() const { return password_; }

  std::vector<std::string> key_ids() const;
  // What the signature of this token must be.
  Result<std::string> signature_of(const TokenBody& body) const;
  // `claims` is a JSON object.
  Result<Token> issue(const std::string& key_id, std::string_view claims) const;

  // The tokens to try on a server that trusts this issuer and has these keys; either may be unknown.
  // If none fits and we have one of its keys, we sign a short-lived one, as HTCondor does.
  // A failure has the code ENOKEY, and says what is wrong with each token.
  Result<std::vector<Token>> tokens_for(std::string_view issuer, const std::vector<std::string>& key_ids,
                                        std::int64_t now) const;

 private:
  std::vector<Token> tokens_;
  std::map<std::string, std::string> jwt_keys_;
  std::string password_;
};

// The proofs by which each side shows that it knows a token's signature, or the password.
class TokenProof {
 public:
  static constexpr std::size_t kNonceBytes = 256;

  TokenProof(const TokenBody& body, std::string_view signature);
  TokenProof(std::string user, std::string_view password);

  std::string of_server(std::string_view server_name, std::string_view client_nonce,
                        std::string_view server_nonce) const;
  std::string of_client(std::string_view server_nonce) const;

 private:
  std::string subject_;
  std::string key_;
};

}  // namespace startd::wire
