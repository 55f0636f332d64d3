#include "agent/root/keeper/secrets.h"

#include <sys/stat.h>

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
    if ((info.st_mode & S_IROTH) != 0)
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

}  // namespace

void attach_secrets(const config::SecuritySettings& settings, ChannelMessage& message) {
  attach_folder(settings.token_folder, kTokenMark, message);
  const char* home = privileges().switches_users ? nullptr : std::getenv("HOME");
  std::string further = settings.user_token_folder;
  if (further.empty() && home != nullptr) further = fmt::format("{}/.condor/tokens.d", home);
  if (!further.empty() && further != settings.token_folder) attach_folder(further, kTokenMark, message);
  if (settings.use_password || settings.allow_password)
    attach_secret(settings.password_file, fmt::format("{}POOL", kPasswordMark), message);
  attach_secret(settings.pool_signing_key_file, fmt::format("{}POOL", kKeyMark), message);
  attach_folder(settings.password_folder, kKeyMark, message);
}

}  // namespace startd::root
