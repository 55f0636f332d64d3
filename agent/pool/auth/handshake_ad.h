// What both sides of a security handshake read and write.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/pool/wire/message.h"

namespace startd::wire {

inline constexpr std::int64_t kMaxHandshakeAttributes = 100;
inline constexpr int kMaxAuthenticationRounds = 8;

inline constexpr std::int64_t kNoMethod = 0;
inline constexpr std::int64_t kClaimMethod = 2;
inline constexpr std::int64_t kFsMethod = 4;
inline constexpr std::int64_t kKerberosMethod = 64;
inline constexpr std::int64_t kSslMethod = 256;
inline constexpr std::int64_t kPasswordMethod = 512;
inline constexpr std::int64_t kTokenMethod = 2048;
inline constexpr std::int64_t kScitokensMethod = 4096;

// As in the lists of a handshake.
std::string_view name_of_method(std::int64_t method);
// Those of a list such as "FS, IDTOKENS" that we have, in its order.
std::vector<std::int64_t> parse_methods(std::string_view list);
std::string list_of_methods(const std::vector<std::int64_t>& methods);

// Work that may block, such as asking a KDC. It owns all that it touches, so any thread may run it.
using Errand = std::function<void()>;

inline constexpr std::int64_t kStepSucceeded = 0;
inline constexpr std::int64_t kStepFailed = -1;

// The ad with every expression made `undefined`, so that reading a stranger's ad evaluates nothing.
classad::Ad literals_of(const classad::Ad& ad);
Result<classad::Ad> read_handshake_ad(MessageReader& message);

// Whether a comma-separated list in the ad has this item, in any letter case.
bool list_has(const classad::Ad& ad, std::string_view attribute, std::string_view item);
std::string make_nonce();

// The fields of the token exchange: each has its length in front, besides any that the encoding adds.
void write_counted_string(MessageWriter& message, std::string_view text);
void write_counted_bytes(MessageWriter& message, std::string_view bytes);
Result<std::string> read_counted_string(MessageReader& message);
Result<std::string> read_counted_bytes(MessageReader& message);

// The header or the claims of a JSON web token, as literals.
Result<classad::Ad> parse_token_part(std::string_view encoded);
// "READ" for "condor:/READ". Other scopes are left out.
std::vector<std::string> levels_of_scopes(const std::vector<std::string>& scopes);

// Who both sides of PASSWORD are, which depends on the peer's release.
std::string password_user(std::string_view peer_version, std::string_view uid_domain);

// Whether a "$CondorVersion: 23.9.6 ..." is of this release or a later one.
bool version_is_at_least(std::string_view version, int major, int minor);

}  // namespace startd::wire
