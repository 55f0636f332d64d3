#include "agent/pool/keyring_setup.h"

#include <algorithm>
#include <array>

#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/text.h"

namespace startd::pool {
namespace {

constexpr std::size_t kMaxIncludedMapBytes = std::size_t{1} << 20;

std::string content_of_knob(const Credentials& credentials, std::string_view knob) {
  const auto file = std::ranges::find(credentials.tls_files, knob, &SecretFile::name);
  return file == credentials.tls_files.end() ? "" : file->content;
}

// A file, or those of a folder in their order. As in HTCondor, the daemon's account reads them.
Result<std::string> read_included_map(const std::string& including, const std::string& name) {
  const std::string path =
      name.starts_with('/') ? name : including.substr(0, including.rfind('/') + 1) + name;
  const Result<std::vector<std::string>> entries = list_folder(path);
  if (!entries) return read_file(path, kMaxIncludedMapBytes);
  std::string text;
  for (const std::string& entry : *entries) {
    const auto ends_with = [&](std::string_view end) { return entry.ends_with(end); };
    constexpr std::array kLeftovers{"~", ".rpmsave", ".rpmnew", ".dpkg-old", ".dpkg-dist", ".cfsaved"};
    if (entry.starts_with('.') || entry.starts_with('#') || std::ranges::any_of(kLeftovers, ends_with))
      continue;
    const Result<std::string> content = read_file(fmt::format("{}/{}", path, entry), kMaxIncludedMapBytes);
    if (!content) log::warning("CERTIFICATE_MAPFILE: {}", content.error().message);
    text += content.value_or("") + "\n";
  }
  return text;
}

wire::IdentityMap make_identity_map(const Credentials& credentials, const MapOptions& options) {
  wire::IdentityMap map;
  const auto include = [&](const std::string& name) { return read_included_map(options.file, name); };
  for (const std::string& problem :
       map.read(content_of_knob(credentials, "CERTIFICATE_MAPFILE"), options.has_plain_keys, include)) {
    log::warning("{}; it is left out", problem);
  }
  return map;
}

wire::KerberosSettings make_kerberos(const Credentials& credentials, const KerberosOptions& options) {
  wire::KerberosSettings kerberos{content_of_knob(credentials, "KERBEROS_SERVER_KEYTAB"),
                                  {options.principal, options.service, options.user}};
  // If the file is missing, no realm gets in.
  if (options.has_realm_map) {
    for (const std::string& problem :
         kerberos.names.read_realms(content_of_knob(credentials, "KERBEROS_MAP_FILE")))
      log::warning("{}", problem);
  }
  return kerberos;
}

// A context is made only where it can be of use, since it loads libssl and the authorities.
wire::Certificates make_certificates(const Credentials& credentials, const SecurityOptions& security,
                                     const wire::IdentityMap& map) {
  const TlsOptions& tls = security.tls;
  const auto context = [&](bool is_server, bool shows_own) {
    const std::string knob = is_server ? "AUTH_SSL_SERVER_" : "AUTH_SSL_CLIENT_";
    const Authorities& trusted = is_server ? tls.of_clients : tls.of_servers;
    Result<wire::TlsContext> made = wire::make_tls_context(
        {is_server, trusted.files, trusted.folder, trusted.defaults_too,
         shows_own ? content_of_knob(credentials, knob + "CERTFILE") : "",
         content_of_knob(credentials, knob + "KEYFILE"), tls.ciphers, is_server && tls.takes_proxies});
    if (!made) log::warning("{}", made.error().message);
    return std::move(made).value_or(nullptr);
  };
  const ScitokensOptions& scitokens = security.scitokens;
  wire::Certificates certificates{
      .scitoken_policy = {scitokens.audiences, scitokens.foreign_issuers, scitokens.cache_folder}};
  const std::string token_file = content_of_knob(credentials, "SCITOKENS_FILE");
  for (const std::string_view line : split_lines(without_byte_order_mark(token_file))) {
    if (certificates.scitoken.empty() && !trim(line).starts_with('#')) certificates.scitoken = trim(line);
  }
  if (!content_of_knob(credentials, "AUTH_SSL_CLIENT_CERTFILE").empty())
    certificates.certified_client = context(false, true);
  if (credentials.token_file || !certificates.scitoken.empty()) certificates.client = context(false, false);
  if (!content_of_knob(credentials, "AUTH_SSL_SERVER_CERTFILE").empty() &&
      (map.has_lines_for("SSL") || map.has_lines_for("SCITOKENS")))
    certificates.server = context(true, true);
  return certificates;
}

}  // namespace

std::shared_ptr<const wire::Keyring> make_keyring(const Credentials& credentials,
                                                  const SecurityOptions& security) {
  auto keyring = std::make_shared<wire::Keyring>();
  for (const auto& [name, content] : credentials.token_files) {
    for (const std::string& problem : keyring->add_tokens(name, content)) log::warning("{}", problem);
  }
  for (const auto& [name, content] : credentials.signing_keys) {
    if (const auto added =
            keyring->add_signing_key(name, content, name == "POOL" && security.signing_key_is_password);
        !added) {
      log::warning("{}", added.error().message);
    }
  }
  for (const auto& [name, content] : credentials.password_files) {
    if (const auto set = keyring->set_password(content); !set) log::warning("{}", set.error().message);
  }
  keyring->map = make_identity_map(credentials, security.map);
  keyring->kerberos = make_kerberos(credentials, security.kerberos);
  keyring->certificates = make_certificates(credentials, security, keyring->map);
  return keyring;
}

}  // namespace startd::pool
