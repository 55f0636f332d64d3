// Receiving an X.509 proxy by delegation: we make a key, and the peer signs a certificate for it. No I/O.
#pragma once

#include <string>

#include "agent/pool/wire/message.h"

namespace startd::wire {

inline constexpr std::int64_t kMaxProxyBytes = 1 << 20;

class Delegation {
 public:
  // Makes an RSA key, which can take a second: keep it off the event loop.
  static Result<Delegation> begin();

  MessageWriter request() const;
  // Takes the peer's answer, whose first integer is `size`. Gives the proxy's file, with the key in it.
  Result<std::string> finish(std::int64_t size, MessageReader& rest) const;

 private:
  std::string request_;      // DER
  std::string public_key_;   // DER
  std::string private_key_;  // PEM
};

}  // namespace startd::wire
