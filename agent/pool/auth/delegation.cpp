#include "agent/pool/auth/delegation.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <memory>

#include "probes/base/shared_library.h"

namespace startd::wire {
namespace {

constexpr std::size_t kProxyKeyBits = 2048;

struct ProxyLibrary : SharedLibrary {
  ProxyLibrary() : SharedLibrary("libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)) {}

  LIBRARY_FUNCTION(BIO_ctrl);
  LIBRARY_FUNCTION(BIO_free_all);
  LIBRARY_FUNCTION(BIO_new);
  LIBRARY_FUNCTION(BIO_s_mem);
  LIBRARY_FUNCTION(ERR_clear_error);
  LIBRARY_FUNCTION(EVP_PKEY_Q_keygen);
  LIBRARY_FUNCTION(EVP_PKEY_free);
  LIBRARY_FUNCTION(EVP_sha256);
  LIBRARY_FUNCTION(PEM_write_bio_PrivateKey);
  LIBRARY_FUNCTION(PEM_write_bio_X509);
  LIBRARY_FUNCTION(X509_REQ_free);
  LIBRARY_FUNCTION(X509_REQ_new);
  LIBRARY_FUNCTION(X509_REQ_set_pubkey);
  LIBRARY_FUNCTION(X509_REQ_sign);
  LIBRARY_FUNCTION(X509_free);
  LIBRARY_FUNCTION(X509_get0_pubkey);
  LIBRARY_FUNCTION(d2i_X509);
  LIBRARY_FUNCTION(i2d_PUBKEY_bio);
  LIBRARY_FUNCTION(i2d_X509_REQ_bio);
};

const ProxyLibrary& proxy_library() {
  static const ProxyLibrary library;
  return library;
}

template <typename T>
using Freed = std::unique_ptr<T, void (*)(T*)>;

// What `write` puts into a BIO; empty if it fails.
std::string written_by(const auto& write) {
  const ProxyLibrary& lib = proxy_library();
  const Freed<BIO> out(lib.BIO_new(lib.BIO_s_mem()), lib.BIO_free_all);
  char* bytes = nullptr;
  const long size = out && write(out.get()) == 1 ? lib.BIO_ctrl(out.get(), BIO_CTRL_INFO, 0, &bytes) : 0;
  lib.ERR_clear_error();
  return size > 0 ? std::string(bytes, size) : "";
}

std::string public_half(const EVP_PKEY* key) {
  return written_by([&](BIO* out) { return key != nullptr ? proxy_library().i2d_PUBKEY_bio(out, key) : 0; });
}

}  // namespace

Result<Delegation> Delegation::begin() {
  const ProxyLibrary& lib = proxy_library();
  TRY(lib.loaded());
  const Freed<EVP_PKEY> key(lib.EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", kProxyKeyBits), lib.EVP_PKEY_free);
  const Freed<X509_REQ> request(lib.X509_REQ_new(), lib.X509_REQ_free);
  if (!key || !request || lib.X509_REQ_set_pubkey(request.get(), key.get()) != 1 ||
      lib.X509_REQ_sign(request.get(), key.get(), lib.EVP_sha256()) <= 0)
    return fail("OpenSSL cannot make a key for the proxy");
  Delegation made;
  made.request_ = written_by([&](BIO* out) { return lib.i2d_X509_REQ_bio(out, request.get()); });
  made.public_key_ = public_half(key.get());
  made.private_key_ = written_by([&](BIO* out) {
    return lib.PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
  if (made.request_.empty() || made.public_key_.empty() || made.private_key_.empty())
    return fail("OpenSSL cannot write the proxy's key");
  return made;
}

MessageWriter Delegation::request() const {
  return MessageWriter().integer(std::ssize(request_)).bytes(request_);
}

Result<std::string> Delegation::finish(std::int64_t size, MessageReader& rest) const {
  if (size <= 0) return Error{"the access point cannot read or sign the job's X.509 proxy", ENOKEY};
  if (size > kMaxProxyBytes) return fail("the delegated proxy has more than {} bytes", kMaxProxyBytes);
  const ProxyLibrary& lib = proxy_library();
  const auto* next = reinterpret_cast<const unsigned char*>(TRY(rest.bytes(size)).data());
  std::string file;
  for (const unsigned char* const end = next + size; next < end;) {
    const Freed<X509> certificate(lib.d2i_X509(nullptr, &next, end - next), lib.X509_free);
    const std::string text = written_by(
        [&](BIO* out) { return certificate ? lib.PEM_write_bio_X509(out, certificate.get()) : 0; });
    if (text.empty()) return fail("the delegated proxy has a malformed certificate");
    if (file.empty() && public_half(lib.X509_get0_pubkey(certificate.get())) != public_key_)
      return fail("the delegated proxy is for another key");
    // Grid programs expect the key in second place.
    file += file.empty() ? text + private_key_ : text;
  }
  return file;
}

}  // namespace startd::wire
