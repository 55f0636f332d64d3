// Our side of the security handshake when we open a connection. Does no I/O: it writes to a Framer.
//
// Failures worth telling apart have a code: ENOKEY if we hold no token that fits or the peer does not know
// the session, EKEYREJECTED if it took none of the tokens that fit, and EACCES if it knows who we are and
// denies the command.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/pool/auth/token.h"
#include "agent/pool/wire/claim_id.h"
#include "agent/pool/wire/framer.h"

namespace startd::wire {

// What has to precede everything else if the peer's address names a socket behind a shared port.
Result<> send_shared_port_preamble(Framer& framer, std::string_view shared_port_id);

// With what we may prove who we are.
struct ClientMethods {
  bool tokens = true;
  bool password = false;
  std::string uid_domain;
  bool checks_host = true;  // against a server's certificate
  bool only_ssl = false;    // if need be without a certificate
};

class ClientHandshake {
 public:
  // Resumes a session that the peer knows already.
  ClientHandshake(int command, SharedSession session);
  // Negotiates a new one, by the first method that works. `now` is in seconds since the epoch.
  ClientHandshake(int command, std::shared_ptr<const Keyring> keyring, std::int64_t now,
                  ClientMethods methods = {});

  // The name that the server's certificate must have.
  void expect_host(std::string host) { host_ = std::move(host); }
  Result<> start(Framer& framer);
  // Takes the peer's next message. True once the framer is encrypted and the command's payload may follow.
  Result<bool> receive(Framer& framer, MessageReader message);

  const std::string& peer_version() const { return peer_version_; }
  // Whom the peer takes us for, in a negotiated session.
  const std::string& user() const { return user_; }
  // Whom we take it for.
  const std::string& server_name() const { return server_name_; }

 private:
  enum class Awaiting { resumption, policy, method, challenge, tls, key_notice, verdict };

  classad::Ad hello();
  Result<> on_resumption(Framer& framer, const classad::Ad& answer);
  Result<> on_policy(Framer& framer, const classad::Ad& policy);
  Result<> offer_next(Framer& framer);
  std::vector<std::int64_t> own_methods() const;
  Result<> on_tls(Framer& framer, MessageReader& message);
  // Null once it is another method's turn.
  const Token* token_in_turn() const;
  Result<> on_method(Framer& framer, std::int64_t method);
  Result<> on_challenge(Framer& framer, MessageReader& message);
  Result<std::string> check_challenge(MessageReader& message, const TokenProof& proof);
  Result<> on_verdict(const classad::Ad& verdict);

  int command_;
  Awaiting awaiting_;
  SharedSession session_;
  std::shared_ptr<const Keyring> keyring_;
  std::int64_t now_ = 0;
  ClientMethods methods_;
  std::vector<std::int64_t> attempts_;  // a method for each; those with tokens come first
  std::string host_;
  std::optional<TlsExchange> tls_;
  std::string server_name_ = "submit-side@matchsession";
  std::optional<KeyExchange> exchange_;
  std::string key_;
  std::vector<Token> tokens_;
  std::vector<std::string> rejected_;  // why as many of attempts_ have failed
  std::string nonce_;
  std::string peer_version_;
  std::string user_;
};

}  // namespace startd::wire
