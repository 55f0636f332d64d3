// Our side of the security handshake when a peer opens a connection. Does no I/O: it writes to a Framer.
//
// The owner passes messages to receive() and decides at two points. After `greeted` it calls resume(),
// refuse_session() or negotiate(). After `identified` it calls conclude(). After `errand` it has
// take_errand() run where it may block, and then calls after_errand(). Every session is encrypted.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agent/pool/auth/handshake_ad.h"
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
  std::string version;
};

// What we offer to a peer that wants a new session.
struct Offer {
  bool authentication_required = true;
  bool authentication_preferred = false;  // also where the peer leaves it to us

  // Those that the site allows, best first. Of these, we offer the ones that we have the means for.
  std::vector<std::int64_t> methods{kFsMethod, kTokenMethod};
  std::shared_ptr<const Keyring> keyring;  // may be null
  std::string trust_domain;
  std::int64_t now = 0;  // seconds since the epoch
  std::function<bool(const TokenBody&)> is_revoked;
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
  std::optional<std::string> user;  // by any other method
  std::int64_t method = kNoMethod;
  std::optional<std::vector<std::string>> scopes;  // the levels to which it is limited
  std::optional<std::int64_t> expires;
};

struct Verdict {
  bool authorized = false;
  std::string user;
  std::string session_id;
  std::int64_t valid_command = 0;  // for which the peer may resume the session
};

class ServerHandshake {
 public:
  enum class Step { unfinished, greeted, errand, identified };

  // How long a peer may keep a negotiated session.
  static constexpr std::int64_t kSessionSeconds = 60;

  Result<Step> receive(Framer& framer, MessageReader message);

  const Hello& hello() const { return hello_; }
  // The peer has proved nothing until a message of its own decrypts.
  Result<> resume(Framer& framer, std::string key);
  Result<> refuse_session(Framer& framer, bool is_known);
  Result<Step> negotiate(Framer& framer, Offer offer);
  Errand take_errand() { return std::exchange(errand_, {}); }
  Result<Step> after_errand(Framer& framer);

  const Identity& identity() const { return identity_; }
  const std::string& key() const { return key_; }
  Result<> conclude(Framer& framer, const Verdict& verdict);

 private:
  enum class Awaiting {
    hello,
    methods,
    token,
    token_proof,
    tls,
    kerberos_start,
    kerberos_request,
    kerberos_assent,
    folder,
    owner
  };

  Result<Step> on_hello(Framer& framer, MessageReader& message);
  bool can_check(std::int64_t method) const;
  std::vector<std::int64_t> common_methods() const;
  classad::Ad policy(bool authenticate) const;
  Result<Step> on_methods(Framer& framer, std::int64_t mask);
  Result<> on_token(Framer& framer, MessageReader& message);
  Result<> check_token(MessageReader& message, std::string& client_nonce);
  Result<> check_password_user(MessageReader& message, std::string& client_nonce);
  Result<> check_token_proof(MessageReader& message);
  Result<Step> on_tls(Framer& framer, TlsExchange::Step step);
  Result<> name_certified_peer();
  Result<> prepare_scitoken_check();
  Result<Step> on_kerberos(Framer& framer, MessageReader& message);
  Result<Step> answer_ticket(Framer& framer);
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
  Identity claimed_;  // in this round, until it has succeeded
  Errand errand_;
  std::shared_ptr<Result<std::vector<std::string>>> scitoken_levels_;
  std::shared_ptr<Result<KerberosCaller>> kerberos_caller_;
  std::optional<TokenProof> proof_;
  std::string challenge_;  // our nonce, or the folder's name
  Identity identity_;
  std::string key_;
};

}  // namespace startd::wire
