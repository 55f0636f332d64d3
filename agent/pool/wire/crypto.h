// The cryptography that CEDAR needs, all of it OpenSSL's. Byte strings are std::string.
//
// What a peer can cause is a Result. A failure of OpenSSL itself, such as a missing algorithm, throws.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "probes/base/result.h"

struct evp_cipher_ctx_st;
struct evp_md_ctx_st;
struct evp_pkey_st;

namespace startd::wire {

struct OpenSslFree {
  void operator()(evp_cipher_ctx_st* context) const;
  void operator()(evp_md_ctx_st* context) const;
  void operator()(evp_pkey_st* key) const;
};

std::string random_bytes(std::size_t count);
std::string to_hex(std::string_view bytes);
std::string to_base64(std::string_view bytes);
// Without padding, as in tokens.
std::string to_base64_url(std::string_view bytes);
// Either alphabet, padded or not.
std::optional<std::string> from_base64(std::string_view text);
// The time taken depends on the lengths alone.
bool same_secret(std::string_view a, std::string_view b);

// HKDF-SHA-256 with 32 bytes of output. `secret` is not empty.
std::string hkdf(std::string_view secret, std::string_view salt, std::string_view info);
std::string hmac_sha1(std::string_view key, std::string_view data);
std::string hmac_sha256(std::string_view key, std::string_view data);
// The AES key for a claim's secret or the result of a key exchange.
std::string session_key(std::string_view secret);

class Sha256 {
 public:
  static constexpr std::size_t kBytes = 32;

  void add(std::string_view bytes);
  // Starts afresh. As in HTCondor, the digest of nothing is all zeros.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, OpenSslFree> context_;
};

// One side of an ECDH exchange on P-256.
class KeyExchange {
 public:
  KeyExchange();
  // With a given private key, big-endian, and no public one: for test vectors.
  explicit KeyExchange(std::string_view scalar);

  // Base64 of the uncompressed point.
  std::string public_key() const;
  // The session's key.
  Result<std::string> finish(std::string_view peer_public_key) const;

 private:
  std::unique_ptr<evp_pkey_st, OpenSslFree> key_;
};

// AES-256-GCM for the packets of one direction of one connection.
class PacketCipher {
 public:
  static constexpr std::size_t kIvBytes = 16;
  static constexpr std::size_t kTagBytes = 16;

  struct Position {
    std::string base_iv;
    std::uint32_t packets = 0;
  };

  PacketCipher(std::string_view key, std::string base_iv, std::uint32_t packets = 0);
  Position position() const { return {base_iv_, packets_}; }

  // Appends the ciphertext and the tag.
  Result<> seal(std::string_view authenticated, std::string_view plain, std::string& out);
  // Appends the plaintext. After a failure, what was appended must not be used.
  Result<> open(std::string_view authenticated, std::string_view sealed, std::string& out);

 private:
  Result<> transform(bool encrypt, std::string_view authenticated, std::string_view in, std::string& out);

  std::unique_ptr<evp_cipher_ctx_st, OpenSslFree> context_;
  std::string base_iv_;
  std::uint32_t packets_ = 0;
};

}  // namespace startd::wire
