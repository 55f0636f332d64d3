#include "agent/pool/wire/claim_id.h"

#include "agent/pool/wire/crypto.h"
#include "probes/base/version.h"

namespace startd::wire {
namespace {

constexpr std::size_t kSequenceBytes = 16;
constexpr std::size_t kSecretBytes = 32;
constexpr std::size_t kMaxClaimIdBytes = 8192;

}  // namespace

ClaimId ClaimId::generate(std::string_view address, std::int64_t start_time, std::string_view extra_info) {
  // Without ShortVersion, peers would not ask for the nonce that defeats replay.
  return *parse(
      fmt::format(R"({}#{}#{}#[Encryption="YES";Integrity="YES";CryptoMethods="AES";ShortVersion="{}";{}]{})",
                  address, start_time, to_hex(random_bytes(kSequenceBytes)), kCondorShortVersion, extra_info,
                  to_hex(random_bytes(kSecretBytes))));
}

Result<ClaimId> ClaimId::parse(std::string_view text) {
  const std::size_t hash = text.rfind('#');
  const std::size_t bracket = text.rfind(']');
  if (text.size() > kMaxClaimIdBytes || hash == std::string_view::npos || hash == 0 ||
      bracket == std::string_view::npos || bracket < hash || text[hash + 1] != '[' ||
      bracket + 1 == text.size()) {
    return fail("a claim id is malformed");
  }
  return ClaimId(std::string(text), hash + 1, bracket + 1);
}

std::string ClaimId::public_text() const {
  const std::string_view id = session_id();
  Sha256 hash;
  hash.add(id);
  return fmt::format("{}{}#...", id.substr(0, id.rfind('#') + 1), to_hex(hash.finish().substr(0, 6)));
}

std::string_view ClaimId::session_id() const { return std::string_view(text_).substr(0, info_at_ - 1); }

std::string_view ClaimId::session_info() const {
  return std::string_view(text_).substr(info_at_, secret_at_ - info_at_);
}

SharedSession ClaimId::session() const { return {std::string(session_id()), text_.substr(secret_at_)}; }

bool ClaimId::matches(std::string_view text) const { return same_secret(text_, text); }

}  // namespace startd::wire
