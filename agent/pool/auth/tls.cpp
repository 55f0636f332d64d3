#include "agent/pool/auth/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <new>

#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/auth/scitoken.h"
#include "probes/base/shared_library.h"
#include "probes/base/text.h"

namespace startd::wire {
namespace {

// What each message says of its sender (condor_includes/condor_auth_ssl.h).
constexpr std::int64_t kTlsReady = 0;
constexpr std::int64_t kTlsWaiting = 2;
constexpr std::int64_t kTlsQuitting = 3;
constexpr std::int64_t kTlsDone = 4;

constexpr std::size_t kUnusedKeyBytes = 256;
constexpr std::size_t kTokenLengthBytes = 4;
constexpr int kMaxTlsMessages = 32;

struct Libssl : SharedLibrary {
  Libssl() : SharedLibrary("libssl.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)) {}

  LIBRARY_FUNCTION(BIO_ctrl_pending);
  LIBRARY_FUNCTION(BIO_free);
  LIBRARY_FUNCTION(BIO_new);
  LIBRARY_FUNCTION(BIO_new_mem_buf);
  LIBRARY_FUNCTION(BIO_read);
  LIBRARY_FUNCTION(BIO_s_mem);
  LIBRARY_FUNCTION(BIO_write);
  LIBRARY_FUNCTION(CRYPTO_free);
  LIBRARY_FUNCTION(ERR_clear_error);
  LIBRARY_FUNCTION(EVP_PKEY_free);
  LIBRARY_FUNCTION(OPENSSL_sk_num);
  LIBRARY_FUNCTION(OPENSSL_sk_value);
  LIBRARY_FUNCTION(PEM_read_bio_PrivateKey);
  LIBRARY_FUNCTION(PEM_read_bio_X509);
  LIBRARY_FUNCTION(SSL_CTX_ctrl);
  LIBRARY_FUNCTION(SSL_CTX_free);
  LIBRARY_FUNCTION(SSL_CTX_check_private_key);
  LIBRARY_FUNCTION(SSL_CTX_get0_param);
  LIBRARY_FUNCTION(SSL_CTX_load_verify_dir);
  LIBRARY_FUNCTION(SSL_CTX_load_verify_file);
  LIBRARY_FUNCTION(SSL_CTX_new);
  LIBRARY_FUNCTION(SSL_CTX_set_cipher_list);
  LIBRARY_FUNCTION(SSL_CTX_set_default_verify_paths);
  LIBRARY_FUNCTION(SSL_CTX_set_num_tickets);
  LIBRARY_FUNCTION(SSL_CTX_set_verify);
  LIBRARY_FUNCTION(SSL_CTX_use_PrivateKey);
  LIBRARY_FUNCTION(SSL_CTX_use_certificate);
  LIBRARY_FUNCTION(SSL_accept);
  LIBRARY_FUNCTION(SSL_add1_host);
  LIBRARY_FUNCTION(SSL_connect);
  LIBRARY_FUNCTION(SSL_free);
  LIBRARY_FUNCTION(SSL_get0_verified_chain);
  LIBRARY_FUNCTION(SSL_get_certificate);
  LIBRARY_FUNCTION(SSL_get_error);
  LIBRARY_FUNCTION(SSL_get_rbio);
  LIBRARY_FUNCTION(SSL_get_verify_result);
  LIBRARY_FUNCTION(SSL_get_wbio);
  LIBRARY_FUNCTION(SSL_new);
  LIBRARY_FUNCTION(SSL_read);
  LIBRARY_FUNCTION(SSL_set_hostflags);
  LIBRARY_FUNCTION(SSL_set_verify);
  LIBRARY_FUNCTION(SSL_set_bio);
  LIBRARY_FUNCTION(SSL_write);
  LIBRARY_FUNCTION(TLS_method);
  LIBRARY_FUNCTION(X509_NAME_oneline);
  LIBRARY_FUNCTION(X509_VERIFY_PARAM_set_flags);
  LIBRARY_FUNCTION(X509_cmp_current_time);
  LIBRARY_FUNCTION(X509_free);
  LIBRARY_FUNCTION(X509_get0_notAfter);
  LIBRARY_FUNCTION(X509_get_extension_flags);
  LIBRARY_FUNCTION(X509_get_issuer_name);
  LIBRARY_FUNCTION(X509_get_subject_name);
  LIBRARY_FUNCTION(X509_verify_cert_error_string);
};

const Libssl& libssl() {
  static const Libssl library;
  return library;
}

std::shared_ptr<BIO> reader_of(const std::string& text) {
  return {libssl().BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), libssl().BIO_free};
}

std::string distinguished_name(const X509_NAME* name) {
  // Into a buffer of ours, a long name would be cut short, perhaps to someone else's.
  char* const text = libssl().X509_NAME_oneline(name, nullptr, 0);
  std::string copy = text != nullptr ? text : "";
  libssl().CRYPTO_free(text, "", 0);
  return copy;
}

Result<> use_own_certificate(SSL_CTX* context, const TlsSettings& settings, std::string_view knob) {
  const Libssl& lib = libssl();
  // With a password given, OpenSSL asks for none at the terminal.
  std::string no_password;
  const std::shared_ptr<BIO> chain = reader_of(settings.certificate);
  const auto next = [&] {
    return std::shared_ptr<X509>(lib.PEM_read_bio_X509(chain.get(), nullptr, nullptr, no_password.data()),
                                 lib.X509_free);
  };
  const std::shared_ptr<X509> own = next();
  if (!own || lib.SSL_CTX_use_certificate(context, own.get()) != 1)
    return fail("{}_CERTFILE holds no usable certificate in PEM form", knob);
  while (const std::shared_ptr<X509> issuer = next())
    lib.SSL_CTX_ctrl(context, SSL_CTRL_CHAIN_CERT, 1, issuer.get());

  const std::shared_ptr<EVP_PKEY> key(
      lib.PEM_read_bio_PrivateKey(reader_of(settings.key).get(), nullptr, nullptr, no_password.data()),
      lib.EVP_PKEY_free);
  if (!key) return fail("{}_KEYFILE holds no unencrypted key in PEM form", knob);
  if (lib.SSL_CTX_use_PrivateKey(context, key.get()) != 1 || lib.SSL_CTX_check_private_key(context) != 1)
    return fail("the key in {0}_KEYFILE is not that of {0}_CERTFILE", knob);
  return {};
}

std::shared_ptr<SSL> new_tls_connection(const TlsContext& context) {
  const Libssl& lib = libssl();
  std::shared_ptr<SSL> ssl(lib.SSL_new(context.get()), lib.SSL_free);
  if (!ssl) throw std::bad_alloc();
  lib.SSL_set_bio(ssl.get(), lib.BIO_new(lib.BIO_s_mem()), lib.BIO_new(lib.BIO_s_mem()));
  return ssl;
}

}  // namespace

Result<std::optional<std::string>> unwrap_bearer_token(std::string_view received) {
  if (received.size() < kTokenLengthBytes) return std::nullopt;
  std::size_t length = 0;
  for (const char byte : received.substr(0, kTokenLengthBytes))
    length = length << 8 | static_cast<unsigned char>(byte);
  if (length > kMaxScitokenBytes) return fail("the token is longer than {} bytes", kMaxScitokenBytes);
  if (received.size() < kTokenLengthBytes + length) return std::nullopt;
  return std::string(received.substr(kTokenLengthBytes, length));
}

Result<TlsContext> make_tls_context(const TlsSettings& settings) {
  const Libssl& lib = libssl();
  TRY(lib.loaded());
  const std::string_view knob = settings.is_server ? "AUTH_SSL_SERVER" : "AUTH_SSL_CLIENT";
  TlsContext context(lib.SSL_CTX_new(lib.TLS_method()), lib.SSL_CTX_free);
  if (!context) return fail("OpenSSL cannot provide TLS");
  lib.SSL_CTX_ctrl(context.get(), SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, nullptr);
  lib.SSL_CTX_ctrl(context.get(), SSL_CTRL_SET_SESS_CACHE_MODE, SSL_SESS_CACHE_OFF, nullptr);
  lib.SSL_CTX_set_num_tickets(context.get(), 0);
  lib.SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  if (settings.takes_proxies)
    lib.X509_VERIFY_PARAM_set_flags(lib.SSL_CTX_get0_param(context.get()), X509_V_FLAG_ALLOW_PROXY_CERTS);
  // With a cipher that has no authentication, OpenSSL would ask for no certificate.
  if (!settings.ciphers.empty() &&
      lib.SSL_CTX_set_cipher_list(context.get(), (settings.ciphers + ":!aNULL:!eNULL").c_str()) != 1)
    return fail("AUTH_SSL_CIPHERLIST names no cipher that OpenSSL has");

  const auto loads = [&](const std::string& path) {
    return lib.SSL_CTX_load_verify_file(context.get(), path.c_str()) == 1;
  };
  const std::vector<std::string> ca_files = split(settings.ca_files);
  if (!ca_files.empty() && std::none_of(ca_files.rbegin(), ca_files.rend(), loads))
    return fail("{}_CAFILE: the daemon can read no certificate in {}", knob, settings.ca_files);
  if (!settings.ca_folder.empty()) lib.SSL_CTX_load_verify_dir(context.get(), settings.ca_folder.c_str());
  if (settings.use_default_cas) lib.SSL_CTX_set_default_verify_paths(context.get());
  if (settings.is_server || !settings.certificate.empty())
    TRY(use_own_certificate(context.get(), settings, knob));
  return context;
}

TlsExchange::TlsExchange(const TlsContext& context, const std::vector<std::string>& hosts,
                         std::string bearer_token)
    : ssl_(new_tls_connection(context)),
      is_server_(false),
      has_token_phase_(!bearer_token.empty()),
      bearer_token_(std::move(bearer_token)) {
  // HTCondor takes the common name even of a certificate that has other names.
  libssl().SSL_set_hostflags(ssl_.get(), X509_CHECK_FLAG_ALWAYS_CHECK_SUBJECT);
  for (const std::string& host : hosts) {
    // To OpenSSL, no name means no check, and a leading dot any name of a domain.
    if (host.empty() || host.starts_with('.') || libssl().SSL_add1_host(ssl_.get(), host.c_str()) != 1)
      failure_ = "its address has no name to check its certificate against";
  }
}

TlsExchange::TlsExchange(const TlsContext& context, bool wants_token)
    : ssl_(new_tls_connection(context)), is_server_(true), has_token_phase_(wants_token) {
  if (wants_token) libssl().SSL_set_verify(ssl_.get(), SSL_VERIFY_NONE, nullptr);
}

Result<> TlsExchange::greet(Framer& framer) const {
  return framer.send(framer.writer().integer(failure_.empty() ? kTlsReady : kStepFailed));
}

std::string TlsExchange::peer_subject() const {
  const Libssl& lib = libssl();
  const auto* chain = reinterpret_cast<const OPENSSL_STACK*>(lib.SSL_get0_verified_chain(ssl_.get()));
  for (int i = 0; i < lib.OPENSSL_sk_num(chain); ++i) {
    auto* const certificate = static_cast<X509*>(lib.OPENSSL_sk_value(chain, i));
    if ((lib.X509_get_extension_flags(certificate) & EXFLAG_PROXY) == 0)
      return distinguished_name(lib.X509_get_subject_name(certificate));
  }
  return "";
}

// It does not say, so we tell what we know.
std::string TlsExchange::why_peer_quits() const {
  if (phase_ == Phase::token)
    return is_server_ ? "the peer sends no token" : "the peer does not accept the token";
  const Libssl& lib = libssl();
  const X509* const own = lib.SSL_get_certificate(ssl_.get());
  if (own == nullptr) return "the peer demands a certificate, or another version of TLS";
  const bool has_expired = lib.X509_cmp_current_time(lib.X509_get0_notAfter(own)) < 0;
  return fmt::format(
      "the peer does not accept our certificate {}, {}", distinguished_name(lib.X509_get_subject_name(own)),
      has_expired ? "which has expired" : "issued by " + distinguished_name(lib.X509_get_issuer_name(own)));
}

// The two sides take turns. A phase ends with the message after which both have said that they are done.
Result<TlsExchange::Step> TlsExchange::receive(Framer& framer, MessageReader& message) {
  if (++messages_ > kMaxTlsMessages) return fail("the TLS handshake does not end");
  const std::int64_t status = TRY(message.integer());
  if (phase_ == Phase::greeting) {
    if (!is_server_) TRY(greet(framer));
    if (status != kTlsReady && failure_.empty()) failure_ = "the peer's TLS is not set up";
    if (!failure_.empty()) return Step::failed;
    phase_ = Phase::handshake;
    return is_server_ ? Step::unfinished : speak(framer);
  }
  const std::string bytes = TRY(read_counted_bytes(message));
  if (status == kTlsQuitting || status < 0) {
    failure_ = why_peer_quits();
    return Step::failed;
  }
  libssl().BIO_write(libssl().SSL_get_rbio(ssl_.get()), bytes.data(), static_cast<int>(bytes.size()));
  peer_is_done_ = status == kTlsDone;
  if (we_are_done_ && peer_is_done_) return end_phase(framer);
  return is_server_ && phase_ == Phase::token && !we_are_done_ ? read_token(framer) : speak(framer);
}

// It may take several messages.
Result<TlsExchange::Step> TlsExchange::read_token(Framer& framer) {
  libssl().ERR_clear_error();
  std::string piece(kTokenLengthBytes + kMaxScitokenBytes, '\0');
  int size = 0;
  while (bearer_token_.size() <= piece.size() &&
         (size = libssl().SSL_read(ssl_.get(), piece.data(), static_cast<int>(piece.size()))) > 0) {
    bearer_token_.append(piece, 0, size);
  }
  if (size <= 0 && status_after(size) == kTlsQuitting) return say(framer, kTlsQuitting);
  const Result<std::optional<std::string>> token = unwrap_bearer_token(bearer_token_);
  if (!token) return judge(framer, token.error());
  if (!*token) return say(framer, kTlsWaiting);
  bearer_token_ = **token;
  return Step::presented;
}

Result<TlsExchange::Step> TlsExchange::judge(Framer& framer, const Result<>& verdict) {
  if (verdict) return phase_ == Phase::token ? say(framer, kTlsDone) : speak(framer);
  failure_ = verdict.error().message;
  return say(framer, kTlsQuitting);
}

std::int64_t TlsExchange::advance() {
  const Libssl& lib = libssl();
  lib.ERR_clear_error();
  std::string bytes = random_bytes(kUnusedKeyBytes);
  if (phase_ == Phase::token) {
    bytes.clear();
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(bearer_token_.size() >> shift);
    bytes += bearer_token_;
  }
  const auto size = static_cast<int>(bytes.size());
  int result = 0;
  if (phase_ == Phase::handshake) {
    result = is_server_ ? lib.SSL_accept(ssl_.get()) : lib.SSL_connect(ssl_.get());
  } else if (phase_ == Phase::key && !is_server_) {
    result = lib.SSL_read(ssl_.get(), bytes.data(), size);
  } else {
    result = lib.SSL_write(ssl_.get(), bytes.data(), size);
  }
  return status_after(result);
}

std::int64_t TlsExchange::status_after(int result) {
  const Libssl& lib = libssl();
  if (result > 0) return kTlsDone;
  if (lib.SSL_get_error(ssl_.get(), result) == SSL_ERROR_WANT_READ) return kTlsWaiting;
  const long verdict = lib.SSL_get_verify_result(ssl_.get());
  failure_ = verdict == X509_V_OK ? "the peer has no certificate, or TLS failed"
                                  : fmt::format("the peer's certificate is not trusted: {}",
                                                lib.X509_verify_cert_error_string(verdict));
  return kTlsQuitting;
}

Result<TlsExchange::Step> TlsExchange::speak(Framer& framer) {
  return say(framer, we_are_done_ ? kTlsDone : advance());
}

Result<TlsExchange::Step> TlsExchange::say(Framer& framer, std::int64_t status) {
  we_are_done_ = status == kTlsDone;
  BIO* const output = libssl().SSL_get_wbio(ssl_.get());
  std::string bytes(libssl().BIO_ctrl_pending(output), '\0');
  libssl().BIO_read(output, bytes.data(), static_cast<int>(bytes.size()));
  MessageWriter message = framer.writer().integer(status);
  write_counted_bytes(message, bytes);
  TRY(framer.send(message));
  if (status == kTlsQuitting) return Step::failed;
  return we_are_done_ && peer_is_done_ ? end_phase(framer) : Step::unfinished;
}

Result<TlsExchange::Step> TlsExchange::end_phase(Framer& framer) {
  we_are_done_ = peer_is_done_ = false;
  if (phase_ == Phase::handshake) {
    phase_ = Phase::key;
    if (!is_server_) return Step::unfinished;
    return has_token_phase_ ? speak(framer) : Step::presented;
  }
  if (phase_ == Phase::token || !has_token_phase_) return Step::proved;
  phase_ = Phase::token;
  return is_server_ ? Step::unfinished : speak(framer);
}

}  // namespace startd::wire
