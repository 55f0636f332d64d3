// Claim ids, and the security sessions that they and their like stand for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "probes/base/result.h"

namespace startd::wire {

// A security session that both sides know without a negotiation. Never log `secret`.
struct SharedSession {
  std::string id;
  std::string secret;
};

// "<address>#<start time>#<random>#[<session info>]<secret>". The part before the info is the session's id.
class ClaimId {
 public:
  // A new id whose every use needs a guess of at least 128 bits. `extra_info` is of the form `Name="x";`.
  static ClaimId generate(std::string_view address, std::int64_t start_time,
                          std::string_view extra_info = {});
  // A failure does not quote the text.
  static Result<ClaimId> parse(std::string_view text);

  // All of it, secret included: for peers and for private files only.
  const std::string& secret_text() const { return text_; }
  // Fit for logs and for PublicClaimId: it names the claim, and gives away neither secret nor session id.
  std::string public_text() const;
  std::string_view session_id() const;
  // With its brackets.
  std::string_view session_info() const;
  SharedSession session() const;

  // In constant time.
  bool matches(std::string_view text) const;
  bool operator==(const ClaimId& other) const { return matches(other.text_); }

 private:
  ClaimId(std::string text, std::size_t info_at, std::size_t secret_at)
      : text_(std::move(text)), info_at_(info_at), secret_at_(secret_at) {}

  std::string text_;
  std::size_t info_at_;
  std::size_t secret_at_;
};

}  // namespace startd::wire
