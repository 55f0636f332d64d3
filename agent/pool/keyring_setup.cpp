#include "agent/pool/keyring_setup.h"

#include <algorithm>

#include "probes/base/log.h"
#include "probes/base/text.h"

namespace startd::pool {
namespace {

wire::Certificates make_certificates(const Credentials& credentials, const TlsOptions& options) {
  const std::vector<SecretFile>& files = credentials.tls_files;
  const auto content_of = [&](std::string_view knob) {
    const auto file = std::ranges::find(files, knob, &SecretFile::name);
    return file == files.end() ? "" : file->content;
  };
  const auto context = [&](bool is_server, const Authorities& trusted) {
    const std::string knob = is_server ? "AUTH_SSL_SERVER_" : "AUTH_SSL_CLIENT_";
    Result<wire::TlsContext> made =
        wire::make_tls_context({is_server, trusted.files, trusted.folder, trusted.defaults_too,
                                content_of(knob + "CERTFILE"), content_of(knob + "KEYFILE")});
    if (!made) log::warning("{}", made.error().message);
    return std::move(made).value_or(nullptr);
  };
  wire::Certificates certificates{.client_has_own = !content_of("AUTH_SSL_CLIENT_CERTFILE").empty()};
  for (const std::string& line : split(without_byte_order_mark(content_of("SCITOKENS_FILE")), "\n")) {
    if (certificates.scitoken.empty() && !line.starts_with('#')) certificates.scitoken = line;
  }
  if (certificates.client_has_own || credentials.token_file || !certificates.scitoken.empty())
    certificates.client = context(false, options.of_servers);
  if (!content_of("AUTH_SSL_SERVER_CERTFILE").empty())
    certificates.server = context(true, options.of_clients);
  if (const Result<> read =
          certificates.map.add("", content_of("CERTIFICATE_MAPFILE"), !options.map_has_plain_keys);
      !read)
    log::warning("CERTIFICATE_MAPFILE, {}; it names no one", read.error().message);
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
  keyring->certificates() = make_certificates(credentials, security.tls);
  return keyring;
}

}  // namespace startd::pool
