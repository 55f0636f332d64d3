#include "agent/root/keeper/secrets.h"

#include <sys/stat.h>

#include "probes/base/files.h"
#include "probes/base/log.h"

namespace startd::daemon {
namespace {

constexpr std::size_t kMaxSecretBytes = std::size_t{1} << 20;
constexpr std::size_t kMaxSecretFiles = Channel::kMaxDescriptors;
constexpr std::string_view kTokenMark = "token:";
constexpr std::string_view kKeyMark = "key:";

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
  attach_secret(settings.pool_signing_key_file, fmt::format("{}POOL", kKeyMark), message);
  attach_folder(settings.password_folder, kKeyMark, message);
}

pool::Credentials read_secrets(const ChannelMessage& message) {
  pool::Credentials credentials;
  const std::vector<std::string> names = message.fields.list("secret");
  for (std::size_t i = 0; i < std::min(names.size(), message.fds.size()); ++i) {
    const bool is_token = names[i].starts_with(kTokenMark);
    const std::string name = names[i].substr(names[i].find(':') + 1);
    if (Result<std::string> content = read_all(message.fds[i].get(), kMaxSecretBytes)) {
      (is_token ? credentials.token_files : credentials.signing_keys).push_back({name, *std::move(content)});
    } else {
      log::warning("the {} {}: {}", is_token ? "token file" : "signing key", name, content.error().message);
    }
  }
  return credentials;
}

}  // namespace startd::daemon
