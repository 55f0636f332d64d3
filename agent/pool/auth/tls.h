// SSL and SCITOKENS: a TLS handshake carried in CEDAR messages. Does no I/O: it writes to a Framer.
//
// TLS only proves who is who. The session's key comes from the exchange that every method shares.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "agent/pool/wire/framer.h"

struct ssl_ctx_st;
struct ssl_st;

namespace startd::wire {

struct TlsSettings {
  bool is_server = false;
  std::string ca_files;  // a list, of which the first that can be read counts
  std::string ca_folder;
  bool use_default_cas = true;
  std::string certificate;  // PEM, with its chain; a client may have none
  std::string key;          // PEM
};

using TlsContext = std::shared_ptr<ssl_ctx_st>;

// Loads libssl. A failure names the knob.
Result<TlsContext> make_tls_context(const TlsSettings& settings);

class TlsExchange {
 public:
  enum class Step { unfinished, proved, failed };

  // A client's. It checks that the certificate is `host`'s, unless that is empty, and then hands over any
  // bearer token.
  TlsExchange(const TlsContext& context, const std::string& host, std::string bearer_token);
  // A server's, which speaks first: call greet().
  explicit TlsExchange(const TlsContext& context);

  Result<> greet(Framer& framer) const;
  // After `failed`, both sides go on to another method. After an error the connection is of no use.
  Result<Step> receive(Framer& framer, MessageReader& message);

  const std::string& failure() const { return failure_; }
  // "/DC=org/CN=node"
  std::string peer_subject() const;

 private:
  enum class Phase { greeting, handshake, key, token };

  std::int64_t advance();
  Result<Step> speak(Framer& framer);
  Result<Step> end_phase(Framer& framer);

  std::shared_ptr<ssl_st> ssl_;
  bool is_server_;
  std::string bearer_token_;
  Phase phase_ = Phase::greeting;
  bool we_are_done_ = false;  // with this phase
  bool peer_is_done_ = false;
  int messages_ = 0;
  std::string failure_;
};

}  // namespace startd::wire
