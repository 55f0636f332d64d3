#include "agent/daemon/pool_options.h"

#include <fcntl.h>

#include "agent/root/keeper/secrets.h"
#include "probes/base/files.h"
#include "probes/base/log.h"

namespace startd::daemon {
namespace {

constexpr std::size_t kMaxSecretBytes = std::size_t{1} << 20;

pool::AccessLists access_lists(const config::AccessList& list) {
  return {list.allow.empty() ? std::nullopt : std::optional(join(list.allow, ", ")), join(list.deny, ", "),
          list.methods};
}

pool::Authorities authorities_of(const config::TlsSide& side) {
  return {side.ca_files, side.ca_folder, side.use_default_cas};
}

std::string scitokens_cache(const config::Settings& settings) {
  const std::string& folder = settings.security.scitokens.cache_folder;
  return folder == "auto" ? settings.daemon.run.path + "/cache" : folder;
}

std::vector<pool::SecretFile>& files_marked(std::string_view name, pool::Credentials& credentials) {
  if (name.starts_with(root::kTokenMark)) return credentials.token_files;
  if (name.starts_with(root::kPasswordMark)) return credentials.password_files;
  return name.starts_with(root::kTlsMark) ? credentials.tls_files : credentials.signing_keys;
}

}  // namespace

pool::NetworkOptions network_options(const config::Settings& settings) {
  const config::PoolSettings& pool = settings.pool;
  // A pilot is a guest on its host, where the usual port may belong to HTCondor or to another pilot.
  const bool is_guest = settings.config->value("CondorIsAdmin").value_or("") != "true";
  const bool takes_any = !pool.port_is_set && !pool.use_shared_port && (is_guest || pool.lowest_port != 0);
  return {.host_name = pool.full_hostname,
          .interfaces = pool.network_interface,
          .port = static_cast<std::uint16_t>(takes_any ? 0 : pool.port),
          .bind_all_interfaces = pool.bind_all_interfaces,
          .ipv4 = pool.ipv4 != config::Switch::off,
          .ipv6 = pool.ipv6 != config::Switch::off,
          .prefer_ipv4 = pool.prefer_ipv4,
          .forwarding_host = pool.tcp_forwarding_host,
          .private_network = pool.private_network_name,
          .port_may_differ = !pool.port_is_set && (is_guest || !pool.use_shared_port),
          .lowest_port = static_cast<std::uint16_t>(pool.lowest_port),
          .highest_port = static_cast<std::uint16_t>(pool.highest_port),
          .lowest_outgoing_port = static_cast<std::uint16_t>(pool.lowest_outgoing_port),
          .highest_outgoing_port = static_cast<std::uint16_t>(pool.highest_outgoing_port),
          .allowed_servers = join(settings.security.client.allow, ", "),
          .denied_servers = join(settings.security.client.deny, ", ")};
}

pool::PoolOptions pool_options(const config::Settings& settings, uid_t daemon_uid) {
  const config::PoolSettings& pool = settings.pool;
  const config::SecuritySettings& security = settings.security;
  return {
      .network = network_options(settings),
      .security = {.access = {.read = access_lists(security.read),
                              .write = access_lists(security.write),
                              .administrator = access_lists(security.administrator),
                              .negotiator = access_lists(security.negotiator),
                              .daemon = access_lists(security.daemon),
                              .config = access_lists(security.config),
                              .client = access_lists(security.client)},
                   .trust_domain = security.trust_domain,
                   .uid_domain = settings.jobs.uid_domain,
                   .condor_uid = daemon_uid,
                   .claimed_name = security.claimed_name,
                   .signing_key_is_password = security.signing_key_is_password,
                   .fs_folder = security.fs_folder,
                   .read_needs_authentication = security.read_needs_authentication,
                   .remote_administration = security.remote_administration,
                   .revocation = security.token_revocation,
                   .tls = {authorities_of(security.tls_client), authorities_of(security.tls_server),
                           security.skip_host_check, security.tls_ciphers, security.takes_proxies},
                   .map = {security.map_file, security.map_has_plain_keys},
                   .scitokens = {security.scitokens.audiences,
                                 security.scitokens.takes_foreign ? security.scitokens.foreign_issuers
                                                                  : config::StringList(),
                                 scitokens_cache(settings)},
                   .kerberos = {security.kerberos.principal, security.kerberos.service,
                                security.kerberos.user, !security.kerberos.map_file.empty()}},
      .collectors = pool.collectors,
      .collector_port = static_cast<std::uint16_t>(pool.collector_port),
      .update_interval = std::chrono::seconds(settings.timing.update_interval),
      .brokers = pool.ccb_addresses,
      .broker_heartbeat = std::chrono::seconds(pool.ccb_heartbeat_interval),
      .token_folder = security.user_token_folder.empty() ? security.token_folder : security.user_token_folder,
      .direct_attach = {pool.direct_attach.schedd, pool.direct_attach.pool, pool.direct_attach.submitter,
                        std::chrono::seconds(pool.direct_attach.interval)}};
}

pool::Credentials read_secrets(const ChannelMessage& message) {
  pool::Credentials credentials;
  const std::vector<std::string> names = message.fields.list("secret");
  for (std::size_t i = 0; i < std::min(names.size(), message.fds.size()); ++i) {
    if (names[i] == root::kTokenFileMark) {
      credentials.token_file = std::make_shared<const Fd>(fcntl(message.fds[i].get(), F_DUPFD_CLOEXEC, 0));
      continue;
    }
    const bool is_token = names[i].starts_with(root::kTokenMark);
    const std::string name = names[i].substr(names[i].find(':') + 1);
    if (Result<std::string> content = read_all(message.fds[i].get(), kMaxSecretBytes)) {
      files_marked(names[i], credentials).push_back({name, *std::move(content)});
    } else {
      log::warning("the {} {}: {}", is_token ? "token file" : "secret", name, content.error().message);
    }
  }
  return credentials;
}

}  // namespace startd::daemon
