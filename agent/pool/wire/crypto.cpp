#include "agent/pool/wire/crypto.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <sys/random.h>

#include <algorithm>
#include <array>
#include <bit>
#include <stdexcept>

#include "probes/base/shared_library.h"
#include "probes/base/text.h"

namespace startd::wire {
namespace {

constexpr std::size_t kKeyBytes = 32;
constexpr std::size_t kPointBytes = 65;
constexpr std::string_view kCurve = "P-256";

void require(bool succeeded, const char* what) {
  if (!succeeded) throw std::runtime_error(fmt::format("OpenSSL cannot {}", what));
}

struct OpenSsl : SharedLibrary {
  OpenSsl() : SharedLibrary("libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)) {
    if (!loaded()) throw std::runtime_error(loaded().error().message);
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS | OPENSSL_INIT_NO_ATEXIT, nullptr);
    aes_gcm = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
    sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
    hmac = EVP_MAC_fetch(nullptr, "HMAC", nullptr);
    hkdf = EVP_KDF_fetch(nullptr, "HKDF", nullptr);
    require(aes_gcm && sha256 && hmac && hkdf, "provide AES-256-GCM, SHA-256, HMAC and HKDF");
  }

  LIBRARY_FUNCTION(CRYPTO_memcmp);
  LIBRARY_FUNCTION(ERR_clear_error);
  LIBRARY_FUNCTION(EVP_CIPHER_CTX_ctrl);
  LIBRARY_FUNCTION(EVP_CIPHER_CTX_free);
  LIBRARY_FUNCTION(EVP_CIPHER_CTX_new);
  LIBRARY_FUNCTION(EVP_CIPHER_CTX_set_params);
  LIBRARY_FUNCTION(EVP_CIPHER_fetch);
  LIBRARY_FUNCTION(EVP_CipherFinal_ex);
  LIBRARY_FUNCTION(EVP_CipherInit_ex2);
  LIBRARY_FUNCTION(EVP_CipherUpdate);
  LIBRARY_FUNCTION(EVP_DecodeBlock);
  LIBRARY_FUNCTION(EVP_DigestFinal_ex);
  LIBRARY_FUNCTION(EVP_DigestInit_ex2);
  LIBRARY_FUNCTION(EVP_DigestUpdate);
  LIBRARY_FUNCTION(EVP_EncodeBlock);
  LIBRARY_FUNCTION(EVP_KDF_CTX_free);
  LIBRARY_FUNCTION(EVP_KDF_CTX_new);
  LIBRARY_FUNCTION(EVP_KDF_derive);
  LIBRARY_FUNCTION(EVP_KDF_fetch);
  LIBRARY_FUNCTION(EVP_MAC_CTX_free);
  LIBRARY_FUNCTION(EVP_MAC_CTX_new);
  LIBRARY_FUNCTION(EVP_MAC_fetch);
  LIBRARY_FUNCTION(EVP_MAC_final);
  LIBRARY_FUNCTION(EVP_MAC_init);
  LIBRARY_FUNCTION(EVP_MAC_update);
  LIBRARY_FUNCTION(EVP_MD_CTX_free);
  LIBRARY_FUNCTION(EVP_MD_CTX_new);
  LIBRARY_FUNCTION(EVP_MD_fetch);
  LIBRARY_FUNCTION(EVP_PKEY_CTX_free);
  LIBRARY_FUNCTION(EVP_PKEY_CTX_new_from_name);
  LIBRARY_FUNCTION(EVP_PKEY_CTX_new_from_pkey);
  LIBRARY_FUNCTION(EVP_PKEY_derive);
  LIBRARY_FUNCTION(EVP_PKEY_derive_init);
  LIBRARY_FUNCTION(EVP_PKEY_derive_set_peer);
  LIBRARY_FUNCTION(EVP_PKEY_free);
  LIBRARY_FUNCTION(EVP_PKEY_fromdata);
  LIBRARY_FUNCTION(EVP_PKEY_fromdata_init);
  LIBRARY_FUNCTION(EVP_PKEY_get_octet_string_param);
  LIBRARY_FUNCTION(EVP_PKEY_Q_keygen);
  LIBRARY_FUNCTION(OPENSSL_init_crypto);
  LIBRARY_FUNCTION(OSSL_PARAM_construct_BN);
  LIBRARY_FUNCTION(OSSL_PARAM_construct_end);
  LIBRARY_FUNCTION(OSSL_PARAM_construct_octet_string);
  LIBRARY_FUNCTION(OSSL_PARAM_construct_size_t);
  LIBRARY_FUNCTION(OSSL_PARAM_construct_utf8_string);

  // Fetching by name is slow, so it is done once, for the life of the process.
  EVP_CIPHER* aes_gcm;
  EVP_MD* sha256;
  EVP_MAC* hmac;
  EVP_KDF* hkdf;
};

const OpenSsl& openssl() {
  static const OpenSsl library;
  return library;
}

struct ContextFree {
  void operator()(EVP_KDF_CTX* context) const { openssl().EVP_KDF_CTX_free(context); }
  void operator()(EVP_MAC_CTX* context) const { openssl().EVP_MAC_CTX_free(context); }
  void operator()(EVP_PKEY_CTX* context) const { openssl().EVP_PKEY_CTX_free(context); }
};

template <typename Context>
using Owned = std::unique_ptr<Context, ContextFree>;

const unsigned char* raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

unsigned char* raw_out(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

// OpenSSL only reads these, but its parameter type has no const.
OSSL_PARAM bytes_parameter(const char* name, std::string_view bytes) {
  return openssl().OSSL_PARAM_construct_octet_string(name, const_cast<char*>(bytes.data()), bytes.size());
}

OSSL_PARAM text_parameter(const char* name, std::string_view text) {
  return openssl().OSSL_PARAM_construct_utf8_string(name, const_cast<char*>(text.data()), text.size());
}

std::string hmac_with(std::string_view digest, std::string_view key, std::string_view data) {
  const Owned<EVP_MAC_CTX> context(openssl().EVP_MAC_CTX_new(openssl().hmac));
  const std::array parameters{text_parameter(OSSL_MAC_PARAM_DIGEST, digest),
                              openssl().OSSL_PARAM_construct_end()};
  std::string mac(EVP_MAX_MD_SIZE, '\0');
  std::size_t size = 0;
  require(context && openssl().EVP_MAC_init(context.get(), raw(key), key.size(), parameters.data()) == 1 &&
              openssl().EVP_MAC_update(context.get(), raw(data), data.size()) == 1 &&
              openssl().EVP_MAC_final(context.get(), raw_out(mac), &size, mac.size()) == 1,
          "compute an HMAC");
  mac.resize(size);
  return mac;
}

// Null if the parameter is not a key on our curve.
std::unique_ptr<EVP_PKEY, OpenSslFree> curve_key_from(const OSSL_PARAM& part, int selection) {
  const Owned<EVP_PKEY_CTX> context(openssl().EVP_PKEY_CTX_new_from_name(nullptr, "EC", nullptr));
  std::array parameters{text_parameter(OSSL_PKEY_PARAM_GROUP_NAME, kCurve), part,
                        openssl().OSSL_PARAM_construct_end()};
  require(context && openssl().EVP_PKEY_fromdata_init(context.get()) == 1, "provide elliptic curves");
  EVP_PKEY* key = nullptr;
  if (openssl().EVP_PKEY_fromdata(context.get(), &key, selection, parameters.data()) != 1)
    openssl().ERR_clear_error();
  return std::unique_ptr<EVP_PKEY, OpenSslFree>(key);
}

}  // namespace

void OpenSslFree::operator()(EVP_CIPHER_CTX* context) const { openssl().EVP_CIPHER_CTX_free(context); }
void OpenSslFree::operator()(EVP_MD_CTX* context) const { openssl().EVP_MD_CTX_free(context); }
void OpenSslFree::operator()(EVP_PKEY* key) const { openssl().EVP_PKEY_free(key); }

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  // OpenSSL's generator has to be seeded anew in each fork, and takes several times as long.
  if (getrandom(bytes.data(), count, 0) != static_cast<ssize_t>(count))
    throw std::runtime_error("the kernel gives no random numbers");
  return bytes;
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(openssl().EVP_EncodeBlock(raw_out(text), raw(bytes), static_cast<int>(bytes.size())));
  return text;
}

std::string to_base64_url(std::string_view bytes) {
  std::string text = to_base64(bytes);
  std::replace(text.begin(), text.end(), '+', '-');
  std::replace(text.begin(), text.end(), '/', '_');
  std::erase(text, '=');
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  while (text.ends_with('=')) text.remove_suffix(1);
  if (text.size() % 4 == 1) return std::nullopt;
  std::string padded(text);
  for (char& c : padded) {
    if (c == '-') c = '+';
    if (c == '_') c = '/';
    if (!is_letter(c) && !is_digit(c) && c != '+' && c != '/') return std::nullopt;
  }
  padded.append((4 - text.size() % 4) % 4, 'A');
  std::string bytes(padded.size() / 4 * 3, '\0');
  if (openssl().EVP_DecodeBlock(raw_out(bytes), raw(padded), static_cast<int>(padded.size())) < 0)
    return std::nullopt;
  bytes.resize(text.size() * 3 / 4);
  return bytes;
}

bool same_secret(std::string_view a, std::string_view b) {
  return a.size() == b.size() && openssl().CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

std::string hkdf(std::string_view secret, std::string_view salt, std::string_view info) {
  const Owned<EVP_KDF_CTX> context(openssl().EVP_KDF_CTX_new(openssl().hkdf));
  const std::array parameters{
      text_parameter(OSSL_KDF_PARAM_DIGEST, "SHA256"), bytes_parameter(OSSL_KDF_PARAM_KEY, secret),
      bytes_parameter(OSSL_KDF_PARAM_SALT, salt), bytes_parameter(OSSL_KDF_PARAM_INFO, info),
      openssl().OSSL_PARAM_construct_end()};
  std::string key(kKeyBytes, '\0');
  require(
      context && openssl().EVP_KDF_derive(context.get(), raw_out(key), key.size(), parameters.data()) == 1,
      "derive a key");
  return key;
}

std::string hmac_sha1(std::string_view key, std::string_view data) { return hmac_with("SHA1", key, data); }

std::string hmac_sha256(std::string_view key, std::string_view data) {
  return hmac_with("SHA256", key, data);
}

std::string session_key(std::string_view secret) { return hkdf(secret, "htcondor", "keygen"); }

void Sha256::add(std::string_view bytes) {
  if (!context_) {
    context_.reset(openssl().EVP_MD_CTX_new());
    require(context_ && openssl().EVP_DigestInit_ex2(context_.get(), openssl().sha256, nullptr) == 1, "hash");
  }
  require(openssl().EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1, "hash");
}

std::string Sha256::finish() {
  std::string digest(kBytes, '\0');
  if (context_) require(openssl().EVP_DigestFinal_ex(context_.get(), raw_out(digest), nullptr) == 1, "hash");
  context_.reset();
  return digest;
}

KeyExchange::KeyExchange() {
  key_.reset(openssl().EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", kCurve.data()));
  require(key_ != nullptr, "make a P-256 key");
}

KeyExchange::KeyExchange(std::string_view scalar) {
  std::string native(scalar);
  if (std::endian::native == std::endian::little) std::reverse(native.begin(), native.end());
  key_ = curve_key_from(
      openssl().OSSL_PARAM_construct_BN(OSSL_PKEY_PARAM_PRIV_KEY, raw_out(native), native.size()),
      EVP_PKEY_KEYPAIR);
  require(key_ != nullptr, "load a P-256 key");
}

std::string KeyExchange::public_key() const {
  std::string point(kPointBytes, '\0');
  require(openssl().EVP_PKEY_get_octet_string_param(key_.get(), OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY,
                                                    raw_out(point), point.size(), nullptr) == 1,
          "encode a public key");
  return to_base64(point);
}

Result<std::string> KeyExchange::finish(std::string_view peer_public_key) const {
  const std::string point = from_base64(trim(peer_public_key)).value_or("");
  if (point.size() != kPointBytes) return fail("the peer sent no P-256 public key");
  const auto peer = curve_key_from(bytes_parameter(OSSL_PKEY_PARAM_PUB_KEY, point), EVP_PKEY_PUBLIC_KEY);
  const Owned<EVP_PKEY_CTX> context(openssl().EVP_PKEY_CTX_new_from_pkey(nullptr, key_.get(), nullptr));
  std::string shared(kKeyBytes, '\0');
  std::size_t size = shared.size();
  if (!peer || !context || openssl().EVP_PKEY_derive_init(context.get()) != 1 ||
      openssl().EVP_PKEY_derive_set_peer(context.get(), peer.get()) != 1 ||
      openssl().EVP_PKEY_derive(context.get(), raw_out(shared), &size) != 1) {
    openssl().ERR_clear_error();
    return fail("the peer's public key is not a point on P-256");
  }
  return session_key(shared);
}

PacketCipher::PacketCipher(std::string_view key, std::string base_iv, std::uint32_t packets)
    : context_(openssl().EVP_CIPHER_CTX_new()), base_iv_(std::move(base_iv)), packets_(packets) {
  std::size_t iv_bytes = kIvBytes;
  const std::array parameters{openssl().OSSL_PARAM_construct_size_t(OSSL_CIPHER_PARAM_AEAD_IVLEN, &iv_bytes),
                              openssl().OSSL_PARAM_construct_end()};
  require(context_ && key.size() == kKeyBytes && base_iv_.size() == kIvBytes &&
              openssl().EVP_CipherInit_ex2(context_.get(), openssl().aes_gcm, raw(key), nullptr, 1,
                                           nullptr) == 1 &&
              openssl().EVP_CIPHER_CTX_set_params(context_.get(), parameters.data()) == 1,
          "set up AES-256-GCM");
}

Result<> PacketCipher::transform(bool encrypt, std::string_view authenticated, std::string_view in,
                                 std::string& out) {
  if (packets_ == UINT32_MAX) return fail("the connection has used up its packet numbers");
  std::array<unsigned char, kIvBytes> iv{};
  std::copy(base_iv_.begin(), base_iv_.end(), iv.begin());
  std::uint64_t carry = packets_++;
  for (int i = 3; i >= 0; --i) {
    carry += iv[i];
    iv[i] = static_cast<unsigned char>(carry);
    carry >>= 8;
  }

  const std::size_t start = out.size();
  out.resize(start + in.size());
  EVP_CIPHER_CTX* const context = context_.get();
  int written = 0;
  require(openssl().EVP_CipherInit_ex2(context, nullptr, nullptr, iv.data(), encrypt ? 1 : 0, nullptr) == 1 &&
              openssl().EVP_CipherUpdate(context, nullptr, &written, raw(authenticated),
                                         static_cast<int>(authenticated.size())) == 1 &&
              openssl().EVP_CipherUpdate(context, raw_out(out) + start, &written, raw(in),
                                         static_cast<int>(in.size())) == 1,
          "run AES-256-GCM");
  return {};
}

Result<> PacketCipher::seal(std::string_view authenticated, std::string_view plain, std::string& out) {
  TRY(transform(true, authenticated, plain, out));
  std::array<unsigned char, kTagBytes> tag{};
  int written = 0;
  require(
      openssl().EVP_CipherFinal_ex(context_.get(), tag.data(), &written) == 1 &&
          openssl().EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_GET_TAG, kTagBytes, tag.data()) == 1,
      "run AES-256-GCM");
  out.append(reinterpret_cast<const char*>(tag.data()), tag.size());
  return {};
}

Result<> PacketCipher::open(std::string_view authenticated, std::string_view sealed, std::string& out) {
  if (sealed.size() < kTagBytes) return fail("a packet is too short to be encrypted");
  TRY(transform(false, authenticated, sealed.substr(0, sealed.size() - kTagBytes), out));
  std::array<unsigned char, kTagBytes> tag{};
  std::copy(sealed.end() - kTagBytes, sealed.end(), tag.begin());
  int written = 0;
  if (openssl().EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_SET_TAG, kTagBytes, tag.data()) != 1 ||
      openssl().EVP_CipherFinal_ex(context_.get(), tag.data(), &written) != 1) {
    return fail("a packet does not decrypt: it was altered, replayed or made with another key");
  }
  return {};
}

}  // namespace startd::wire
