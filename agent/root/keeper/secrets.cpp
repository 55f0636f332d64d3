#include "agent/root/keeper/secrets.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <utility>

#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

constexpr std::size_t kMaxSecretFiles = Channel::kMaxDescriptors;
constexpr std::string_view kRequestedTokenName = "STARTD_auto_generated_token";  // as HTCondor calls it

// A node that is refused asks for its secrets every few seconds.
std::set<std::string> earlier_warnings;
std::set<std::string> present_warnings;

template <typename... Args>
void warn_if_new(fmt::format_string<Args...> format, Args&&... args) {
  const std::string text = fmt::format(format, std::forward<Args>(args)...);
  if (present_warnings.insert(text).second && !earlier_warnings.contains(text)) log::warning("{}", text);
}

// Empty if there is none beside the system's.
std::string own_token_folder(const config::SecuritySettings& settings) {
  const char* home = privileges().switches_users ? nullptr : std::getenv("HOME");
  if (settings.user_token_folder.empty() && home != nullptr) return fmt::format("{}/.condor/tokens.d", home);
  return settings.user_token_folder;
}

void attach_secret(const std::string& path, std::string name, ChannelMessage& message) {
  Result<Fd> file = open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
  struct stat info {};
  if (!file) {
    if (file.error().code != ENOENT) warn_if_new("{}", file.error().message);
  } else if (message.fds.size() == kMaxSecretFiles) {
    warn_if_new("left out {}: at most {} token and key files are read", path, kMaxSecretFiles);
  } else if (fstat(file->get(), &info) == 0 && S_ISREG(info.st_mode)) {
    if ((info.st_mode & S_IROTH) != 0 && !name.ends_with("_CERTFILE") && !name.ends_with("_MAPFILE") &&
        !name.ends_with("_MAP_FILE"))
      warn_if_new("{0} is a secret that others may read; run 'chmod 600 {0}'", path);
    message.fields.add("secret", std::move(name));
    message.fds.push_back(*std::move(file));
  }
}

void attach_folder(const std::string& folder, std::string_view mark, ChannelMessage& message) {
  for (const std::string& name : list_folder(folder).value_or({})) {
    const bool is_leftover = name.starts_with('.') || name.starts_with('#') || name.ends_with('~');
    const bool is_pool_key = mark == kKeyMark && name == "POOL";
    if (!is_leftover && !is_pool_key)
      attach_secret(fmt::format("{}/{}", folder, name), fmt::format("{}{}", mark, name), message);
  }
}

// For a file that the site has named, so that its absence is news.
void attach_named(const std::string& path, std::string_view knob, ChannelMessage& message) {
  if (path.empty()) return;
  if (access(path.c_str(), F_OK) != 0 && errno == ENOENT) warn_if_new("{}: there is no {}", knob, path);
  attach_secret(path, fmt::format("{}{}", kTlsMark, knob), message);
}

std::string from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// As in HTCondor, the last pair counts. False if no certificate is there.
bool attach_certificate(const config::StringList& certificates, const config::StringList& keys,
                        const std::string& knob, ChannelMessage& message) {
  for (std::size_t i = certificates.size(); i-- > 0;) {
    const bool has_key = i < keys.size() && access(keys[i].c_str(), R_OK) == 0;
    if (access(certificates[i].c_str(), R_OK) != 0 || (!has_key && certificates.size() > 1)) continue;
    attach_named(certificates[i], knob + "_CERTFILE", message);
    if (i < keys.size()) attach_named(keys[i], knob + "_KEYFILE", message);
    return true;
  }
  return false;
}

void attach_tls_files(const config::SecuritySettings& settings, ChannelMessage& message) {
  const std::string proxy = settings.uses_proxy ? from_environment("X509_USER_PROXY") : "";
  const config::TlsSide& own = settings.tls_client;
  if (!proxy.empty()) {
    attach_certificate({proxy}, {proxy}, "AUTH_SSL_CLIENT", message);
  } else if (!own.certificates.empty() &&
             !attach_certificate(own.certificates, own.keys, "AUTH_SSL_CLIENT", message)) {
    warn_if_new("AUTH_SSL_CLIENT_CERTFILE: cannot read {}", join(own.certificates, " or "));
  }
  if (settings.scitokens.is_used) {
    const std::string& file = settings.scitokens.file;
    attach_named(file.empty() ? from_environment("BEARER_TOKEN_FILE") : file, "SCITOKENS_FILE", message);
  }
  attach_named(settings.map_file, "CERTIFICATE_MAPFILE", message);
  // Without a map no one could get in by it, so the host's key stays out of the daemon.
  if (!settings.map_file.empty())
    attach_certificate(settings.tls_server.certificates, settings.tls_server.keys, "AUTH_SSL_SERVER",
                       message);
}

// Whether an administrator has given the node something to join the pool with.
bool has_given_credential(const config::SecuritySettings& settings, const ChannelMessage& message) {
  return std::ranges::any_of(message.fields.list("secret"), [&](const std::string& name) {
    if (!name.starts_with(kTlsMark)) return !name.ends_with(kRequestedTokenName);
    return name.ends_with("CLIENT_CERTFILE") || name.ends_with("SCITOKENS_FILE") ||
           (name.ends_with("KEYTAB") && settings.kerberos.is_named);
  });
}

bool has_granted_token(const ChannelMessage& message) {
  const std::vector<std::string> names = message.fields.list("secret");
  for (std::size_t i = 0; i < names.size(); ++i) {
    struct stat info {};
    if (names[i].ends_with(kRequestedTokenName) && fstat(message.fds[i].get(), &info) == 0 &&
        info.st_size > 0)
      return true;
  }
  return false;
}

// KERBEROS is among the default methods, and many hosts have a keytab for other ends, such as logins. So the
// daemon gets that one only if the configuration speaks of Kerberos, or the node has nothing else.
void attach_keytab(const config::SecuritySettings& settings, ChannelMessage& message) {
  const config::KerberosSettings& kerberos = settings.kerberos;
  const bool has_other = has_given_credential(settings, message) || has_granted_token(message);
  if (!kerberos.is_used || (!kerberos.is_named && has_other)) return;
  std::string path = kerberos.keytab.empty() ? from_environment("KRB5_KTNAME") : kerberos.keytab;
  if (path.starts_with("FILE:") || path.starts_with("WRFILE:")) path.erase(0, path.find(':') + 1);
  if (path.empty()) path = "/etc/krb5.keytab";
  const bool is_missed = !kerberos.keytab.empty() || (kerberos.is_named && !has_other);
  if (!is_missed && access(path.c_str(), R_OK) != 0) return;
  attach_named(path, "KERBEROS_SERVER_KEYTAB", message);
  attach_named(kerberos.map_file, "KERBEROS_MAP_FILE", message);
}

}  // namespace

void attach_secrets(const config::SecuritySettings& settings, ChannelMessage& message) {
  earlier_warnings = std::exchange(present_warnings, {});
  attach_folder(settings.token_folder, kTokenMark, message);
  const std::string further = own_token_folder(settings);
  if (!further.empty() && further != settings.token_folder) attach_folder(further, kTokenMark, message);
  if (settings.uses_password)
    attach_secret(settings.password_file, fmt::format("{}POOL", kPasswordMark), message);
  attach_tls_files(settings, message);
  attach_secret(settings.pool_signing_key_file, fmt::format("{}POOL", kKeyMark), message);
  attach_folder(settings.password_folder, kKeyMark, message);
  attach_keytab(settings, message);
}

void attach_token_file(const config::SecuritySettings& settings, ChannelMessage& message) {
  if (!settings.may_request_token || has_given_credential(settings, message)) return;
  std::string folder =
      settings.user_token_folder.empty() ? settings.token_folder : settings.user_token_folder;
  (void)make_folder(folder, 0700);
  if (access(folder.c_str(), W_OK) != 0 && !own_token_folder(settings).empty()) {
    folder = own_token_folder(settings);
    (void)make_folder(folder, 0700);
  }
  Result<Fd> file = open_at(AT_FDCWD, fmt::format("{}/{}", folder, kRequestedTokenName),
                            O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0600);
  struct stat info {};
  if (!file) return warn_if_new("cannot ask the pool for a token: {}", file.error().message);
  if (fstat(file->get(), &info) != 0 || !S_ISREG(info.st_mode) || info.st_nlink != 1) return;
  message.fields.add("secret", std::string(kTokenFileMark));
  message.fds.push_back(*std::move(file));
}

}  // namespace startd::root
