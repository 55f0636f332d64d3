#include "agent/root/keeper/secrets.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

constexpr std::size_t kMaxSecretFiles = Channel::kMaxDescriptors;

void attach_secret(const std::string& path, std::string name, ChannelMessage& message) {
  Result<Fd> file = open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
  struct stat info {};
  if (!file) {
    if (file.error().code != ENOENT) log::warning("{}", file.error().message);
  } else if (message.fds.size() == kMaxSecretFiles) {
    log::warning("left out {}: at most {} token and key files are read", path, kMaxSecretFiles);
  } else if (fstat(file->get(), &info) == 0 && S_ISREG(info.st_mode)) {
    if ((info.st_mode & S_IROTH) != 0 && !name.ends_with("_CERTFILE") && !name.ends_with("_MAPFILE"))
      log::warning("{0} is a secret that others may read; run 'chmod 600 {0}'", path);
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

void attach_certificate(const config::TlsSide& side, std::string_view knob, ChannelMessage& message) {
  for (std::size_t i = 0; i < side.certificates.size(); ++i) {
    if (access(side.certificates[i].c_str(), F_OK) != 0) continue;
    attach_secret(side.certificates[i], fmt::format("{}{}_CERTFILE", kTlsMark, knob), message);
    if (i < side.keys.size())
      attach_secret(side.keys[i], fmt::format("{}{}_KEYFILE", kTlsMark, knob), message);
    return;
  }
}

}  // namespace

void attach_secrets(const config::SecuritySettings& settings, ChannelMessage& message) {
  attach_folder(settings.token_folder, kTokenMark, message);
  const char* home = privileges().switches_users ? nullptr : std::getenv("HOME");
  std::string further = settings.user_token_folder;
  if (further.empty() && home != nullptr) further = fmt::format("{}/.condor/tokens.d", home);
  if (!further.empty() && further != settings.token_folder) attach_folder(further, kTokenMark, message);
  if (settings.use_password || settings.allow_password)
    attach_secret(settings.password_file, fmt::format("{}POOL", kPasswordMark), message);
  attach_certificate(settings.tls_client, "AUTH_SSL_CLIENT", message);
  attach_certificate(settings.tls_server, "AUTH_SSL_SERVER", message);
  attach_secret(settings.scitokens_file, fmt::format("{}SCITOKENS_FILE", kTlsMark), message);
  if (!settings.tls_client.certificates.empty() || !settings.tls_server.certificates.empty() ||
      !settings.scitokens_file.empty())
    attach_secret(settings.map_file, fmt::format("{}CERTIFICATE_MAPFILE", kTlsMark), message);
  attach_secret(settings.pool_signing_key_file, fmt::format("{}POOL", kKeyMark), message);
  attach_folder(settings.password_folder, kKeyMark, message);
}

void attach_token_file(const config::SecuritySettings& settings, ChannelMessage& message) {
  constexpr std::string_view kName = "STARTD_auto_generated_token";  // as HTCondor calls it
  const auto is_given = [&](const std::string& name) { return !name.ends_with(kName); };
  if (!settings.may_request_token || std::ranges::any_of(message.fields.list("secret"), is_given)) return;
  const std::string& folder =
      settings.user_token_folder.empty() ? settings.token_folder : settings.user_token_folder;
  (void)make_folder(folder, 0700);
  Result<Fd> file = open_at(AT_FDCWD, fmt::format("{}/{}", folder, kName),
                            O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0600);
  struct stat info {};
  if (!file) return log::warning("cannot ask the pool for a token: {}", file.error().message);
  if (fstat(file->get(), &info) != 0 || !S_ISREG(info.st_mode) || info.st_nlink != 1) return;
  message.fields.add("secret", std::string(kTokenFileMark));
  message.fds.push_back(*std::move(file));
}

}  // namespace startd::root
