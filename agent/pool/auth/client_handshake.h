// Our side of the security handshake when we open a connection. Does no I/O: it writes to a Framer.
//
// Failures worth telling apart have a code: ENOKEY if we hold no token that fits or the peer does not know
// the session, EKEYREJECTED if it took none of our credentials, and EACCES if it knows who we are and
// denies the command.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/auth/token.h"
#include "agent/pool/wire/claim_id.h"
#include "agent/pool/wire/framer.h"

namespace startd::wire {

// What has to precede everything else if the peer's address names a socket behind a shared port.
Result<> send_shared_port_preamble(Framer& framer, std::string_view shared_port_id);

// With what we may prove who we are.
struct ClientMethods {
  std::vector<std::int64_t> allowed{kTokenMethod};
  std::string uid_domain;
  bool checks_host = true;   // against a server's certificate
  bool only_ssl = false;     // and without a certificate
  std::string claimed_name;  // for CLAIMTOBE
  bool only_asks = false;    // for a query: in the clear, and neither side proves who it is
};

// What we know of the server before it has proved anything.
struct ServerNames {
  std::vector<std::string> dialled;  // its certificate must have one
  // Gives the name of its address, or nothing. May block.
  std::function<std::string()> look_up;
};

class ClientHandshake {
 public:
  // Resumes a session that the peer knows already.
  ClientHandshake(int command, SharedSession session);
  // Negotiates a new one, by the first method that works. `now` is in seconds since the epoch.
  ClientHandshake(int command, std::shared_ptr<const Keyring> keyring, std::int64_t now,
                  ClientMethods methods = {});

  void expect(ServerNames names) { names_ = std::move(names); }
  Result<> start(Framer& framer);
  // Takes the peer's next message. True once the framer is encrypted and the command's payload may follow.
  Result<bool> receive(Framer& framer, MessageReader message);
  // If there is one after receive(), have it run where it may block, and then call after_errand().
  Errand take_errand() { return std::exchange(errand_, {}); }
  Result<> after_errand(Framer& framer);

  const std::string& peer_version() const { return peer_version_; }
  // Whom the peer takes us for, in a negotiated session.
  const std::string& user() const { return user_; }
  // Whom we take it for.
  const std::string& server_name() const { return server_name_; }

 private:
  enum class Awaiting {
    resumption,
    policy,
    method,
    claim_taken,
    challenge,
    tls,
    errand,
    kerberos_answer,
    kerberos_proof,
    kerberos_verdict,
    key_notice,
    verdict
  };
  struct Attempt {
    std::int64_t method = kNoMethod;
    std::optional<Token> token;
    std::string failure;
  };

  classad::Ad hello();
  Result<> on_resumption(Framer& framer, const classad::Ad& answer);
  Result<> on_policy(Framer& framer, const classad::Ad& policy);
  Result<> plan_attempts(const classad::Ad& policy);
  Result<> offer_next(Framer& framer);
  Result<> give_up_attempt(Framer& framer, std::string why);
  Error failure_of_attempts() const;
  Result<> start_tls(std::int64_t method);
  void ask_for_ticket();
  Result<> on_kerberos(Framer& framer, MessageReader& message);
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
  std::vector<Attempt> attempts_;
  std::size_t turn_ = 0;      // those before it have failed
  std::string what_we_lack_;  // for a method that both sides have
  ServerNames names_;
  Errand errand_;
  std::shared_ptr<Result<KerberosTicket>> ticket_;
  std::optional<TlsExchange> tls_;
  std::string server_name_ = "submit-side@matchsession";
  std::optional<KeyExchange> exchange_;
  std::string key_;
  std::string nonce_;
  std::string peer_version_;
  std::string user_;
};

}  // namespace startd::wire
