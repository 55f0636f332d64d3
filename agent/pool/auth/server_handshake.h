// Our side of the security handshake when a peer opens a connection. Does no I/O: it writes to a Framer.
//
// The owner passes messages to receive() and decides at two points. After `greeted` it calls resume(),
// refuse_session() or negotiate(). After `identified` it calls conclude(). Every session is encrypted.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/pool/auth/token.h"
#include "agent/pool/wire/address.h"
#include "agent/pool/wire/framer.h"

namespace startd::wire {

struct Hello {
  std::int64_t command = 0;
  // For DC_SEC_QUERY and DC_AUTHENTICATE, the command that they ask about; otherwise `command`.
  std::int64_t authorized_as = 0;
  std::optional<std::string> session_id;  // to resume
  std::string shared_port_id;
};

// What we offer to a peer that wants a new session.
struct Offer {
  bool authentication_required = true;
  bool authentication_preferred = false;  // also where the peer leaves it to us

  std::shared_ptr<const Keyring> keyring;  // null, or without signing keys: no IDTOKENS
  std::string trust_domain;
  std::int64_t now = 0;  // seconds since the epoch
  std::function<bool(const TokenBody&)> is_revoked;

  std::string password;                      // empty: no PASSWORD
  std::shared_ptr<const Keyring> certified;  // null, or without a server's certificate: no SSL
  std::string uid_domain;

  // Empty: no FS. Gives the owner of a path, if that is a folder as FS demands.
  std::function<Result<uid_t>(const std::string& path)> owner_of_folder;
  std::string fs_folder;
  Endpoint own_endpoint;  // of this connection
};

// No part is there if the peer has not authenticated.
struct Identity {
  std::optional<TokenBody> token;
  std::optional<uid_t> uid;
  std::optional<std::string> user;  // by the password or a certificate
};

struct Verdict {
  bool authorized = false;
  std::string user;
  std::string session_id;
  std::int64_t valid_command = 0;  // for which the peer may resume the session
};

class ServerHandshake {
 public:
  enum class Step { unfinished, greeted, identified };

  // How long a peer may keep a negotiated session.
  static constexpr std::int64_t kSessionSeconds = 60;

  Result<Step> receive(Framer& framer, MessageReader message);

  const Hello& hello() const { return hello_; }
  // The peer has proved nothing until a message of its own decrypts.
  Result<> resume(Framer& framer, std::string key);
  Result<> refuse_session(Framer& framer, bool is_known);
  Result<Step> negotiate(Framer& framer, Offer offer);

  const Identity& identity() const { return identity_; }
  const std::string& key() const { return key_; }
  Result<> conclude(Framer& framer, const Verdict& verdict);

 private:
  enum class Awaiting { hello, methods, token, token_proof, tls, folder, owner };

  Result<Step> on_hello(Framer& framer, MessageReader& message);
  std::vector<std::int64_t> common_methods() const;
  classad::Ad policy(bool authenticate) const;
  Result<Step> on_methods(Framer& framer, std::int64_t mask);
  Result<> on_token(Framer& framer, MessageReader& message);
  Result<> check_token(MessageReader& message, std::string& client_nonce);
  Result<> check_password_user(MessageReader& message, std::string& client_nonce);
  Result<> check_token_proof(MessageReader& message);
  Result<Step> on_tls(Framer& framer, MessageReader& message);
  Result<> check_folder(MessageReader& message);
  Result<Step> end_round(Framer& framer, const Result<>& outcome);

  Awaiting awaiting_ = Awaiting::hello;
  Hello hello_;
  classad::Ad request_;
  Offer offer_;
  std::vector<std::int64_t> methods_;
  bool may_stay_anonymous_ = false;
  int rounds_ = 0;
  std::int64_t method_ = 0;  // of this round
  std::string claimed_user_;
  std::optional<TlsExchange> tls_;
  std::vector<std::string> failures_;
  std::optional<TokenBody> claimed_token_;
  std::optional<TokenProof> proof_;
  std::string challenge_;  // our nonce, or the folder's name
  Identity identity_;
  std::string key_;
};

}  // namespace startd::wire
