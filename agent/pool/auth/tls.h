// SSL and SCITOKENS: a TLS handshake carried in CEDAR messages. Does no I/O: it writes to a Framer.
//
// TLS only proves who is who. The session's key comes from the exchange that every method shares.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/pool/wire/framer.h"

struct ssl_ctx_st;
struct ssl_st;

namespace startd::wire {

struct TlsSettings {
  bool is_server = false;
  std::string ca_files;  // a list, of which the last that can be read counts
  std::string ca_folder;
  bool use_default_cas = true;
  std::string certificate;     // PEM, with its chain; a client may have none
  std::string key;             // PEM
  std::string ciphers;         // for TLS 1.2; empty: the system's choice
  bool takes_proxies = false;  // for the certificate that they stem from
};

using TlsContext = std::shared_ptr<ssl_ctx_st>;

// Loads libssl. A failure names the knob.
Result<TlsContext> make_tls_context(const TlsSettings& settings);

// A token comes with its length in front. Nothing until all of it has come.
Result<std::optional<std::string>> unwrap_bearer_token(std::string_view received);

class TlsExchange {
 public:
  // At `presented`, a server has the peer's certificate or token, and calls judge().
  enum class Step { unfinished, presented, proved, failed };

  // A client's. It checks that the certificate is for one of `hosts`, unless there is none, and then hands
  // over any bearer token.
  TlsExchange(const TlsContext& context, const std::vector<std::string>& hosts, std::string bearer_token);
  // A server's, which speaks first: call greet(). It demands either a certificate or a token.
  TlsExchange(const TlsContext& context, bool wants_token);

  Result<> greet(Framer& framer) const;
  // After `failed`, both sides go on to another method. After an error the connection is of no use.
  Result<Step> receive(Framer& framer, MessageReader& message);
  Result<Step> judge(Framer& framer, const Result<>& verdict);

  const std::string& failure() const { return failure_; }
  // "/DC=org/CN=node"
  std::string peer_subject() const;
  const std::string& bearer_token() const { return bearer_token_; }
  bool token_was_refused() const { return phase_ == Phase::token && !failure_.empty(); }

 private:
  enum class Phase { greeting, handshake, key, token };

  std::int64_t advance();
  std::int64_t status_after(int result);
  std::string why_peer_quits() const;
  Result<Step> read_token(Framer& framer);
  Result<Step> speak(Framer& framer);
  Result<Step> say(Framer& framer, std::int64_t status);
  Result<Step> end_phase(Framer& framer);

  std::shared_ptr<ssl_st> ssl_;
  bool is_server_;
  bool has_token_phase_;
  std::string bearer_token_;
  Phase phase_ = Phase::greeting;
  bool we_are_done_ = false;  // with this phase
  bool peer_is_done_ = false;
  int messages_ = 0;
  std::string failure_;
};

}  // namespace startd::wire
