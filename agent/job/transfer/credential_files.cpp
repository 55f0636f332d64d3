#include "agent/job/transfer/credential_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "agent/job/names.h"
#include "agent/pool/wire/crypto.h"
#include "probes/base/files.h"
#include "probes/base/text.h"
#include "slots/classad/json.h"

namespace startd::job {
namespace {

// A shorter word of a credential's file is no secret, and may well be part of a message.
constexpr std::size_t kShortestSecretWord = 20;
constexpr std::size_t kMostSecretWords = 4096;
constexpr std::string_view kElision = "...";

Result<std::string> read_credential(const Sandbox& sandbox, std::string_view path) {
  return read_all(TRY(sandbox.open_file(path)).get(), kMaxCredentialBytes);
}

std::string without_url_secrets(std::string_view text) {
  std::string clean;
  for (std::size_t at = 0; (at = text.find("://")) != std::string_view::npos;) {
    const std::size_t end = std::min(text.find_first_of(" \t\r\n\"\\", at), text.size());
    clean.append(text.substr(0, at)).append(url_without_secrets(text.substr(at, end - at)));
    text.remove_prefix(end);
  }
  return clean.append(text);
}

}  // namespace

Result<std::vector<CredentialFile>> read_tokens(std::int64_t more, wire::MessageReader& rest) {
  std::vector<CredentialFile> files;
  for (; more > 0; more = TRY(rest.integer())) {
    const Result<classad::Ad> ad = rest.ad();
    if (!ad) return fail("the access point sent a malformed token");
    const std::string service = ad->string("Service").value_or("");
    std::string text = ad->string("Data").value_or("");
    std::erase_if(text, is_space);
    std::string content = wire::from_base64(text).value_or("");
    if (content.empty()) return fail("the access point sent an empty token for {}", printable(service));
    files.push_back({token_file(service, '*'), std::move(content)});
  }
  if (more < 0) return fail("the access point lacks one of the job's tokens");
  return files;
}

Result<> install_credential(const Sandbox& sandbox, const CredentialFile& file) {
  if (file.path.starts_with(fmt::format("{}/", kTokenFolder))) TRY(sandbox.make_folder(kTokenFolder, 0700));
  // While the job has a hard link to the old file, a name of ours shows that to be a credential.
  struct stat old {};
  const bool replaces = fstatat(sandbox.fd(), file.path.c_str(), &old, AT_SYMLINK_NOFOLLOW) == 0;
  const std::string kept = fmt::format("{}old-{}", kCredentialDraftPrefix, old.st_ino);
  if (replaces) (void)linkat(sandbox.fd(), file.path.c_str(), sandbox.fd(), kept.c_str(), 0);
  Result<> written = sandbox.replace_file(file.path, file.content, 0600,
                                          fmt::format("{}{}", kCredentialDraftPrefix, getpid()));
  if (fstatat(sandbox.fd(), kept.c_str(), &old, AT_SYMLINK_NOFOLLOW) == 0 && old.st_nlink == 1)
    (void)sandbox.remove_file(kept);
  return written;
}

Fields credentials_errand(const std::string& sandbox, const std::vector<CredentialFile>& files) {
  Fields errand;
  errand.add("errand", "credentials").add("sandbox", sandbox);
  for (const CredentialFile& file : files) errand.add("path", file.path).add("content", file.content);
  return errand;
}

Result<> install_credentials(const Fields& errand) {
  const Sandbox sandbox = TRY(Sandbox::open(errand.text("sandbox")));
  const std::vector<std::string> paths = errand.list("path");
  const std::vector<std::string> contents = errand.list("content");
  Result<> outcome;
  for (std::size_t i = 0; i < std::min(paths.size(), contents.size()); ++i) {
    if (Result<> written = install_credential(sandbox, {paths[i], contents[i]}); !written) outcome = written;
  }
  return outcome;
}

std::vector<std::string> credential_paths(const Sandbox& sandbox, const CredentialNames& names) {
  std::vector<std::string> paths{names.proxy, names.ticket_file()};
  std::erase(paths, "");
  if (!names.has_tokens) return paths;
  for (const std::string& name : sandbox.list(kTokenFolder).value_or({}))
    paths.push_back(join_path(kTokenFolder, name));
  return paths;
}

Result<std::string> token_in(std::string_view content) {
  content = trim(without_byte_order_mark(content));
  while (content.starts_with('#'))
    content = trim(content.substr(std::min(content.find('\n'), content.size())));
  std::string token(trim(content.substr(0, content.find('\n'))));
  if (content.starts_with('{') || content.starts_with('[')) {
    const std::vector<classad::Ad> ads = classad::parse_json_ads(content, 0).value_or({});
    token = ads.empty() ? "" : ads.back().string("access_token").value_or("");
  }
  if (token.empty()) return fail("it has neither a token, nor JSON with an access_token");
  if (!std::ranges::all_of(token, [](char c) { return c > ' ' && c < '\x7f' && c != '"' && c != '\\'; }))
    return fail("its token has a character that HTTP does not allow");
  return token;
}

Result<std::string> token_for(std::string_view url, const Sandbox& sandbox) {
  const std::size_t plus = url_scheme(url).rfind('+');
  if (plus == std::string::npos) return "";
  const std::string path = token_file(url.substr(0, plus), '.');
  const Result<std::string> content = read_credential(sandbox, path);
  if (!content)
    return fail("{}; is {} in use_oauth_services?", content.error().message,
                url.substr(0, url.find_first_of(".+")));
  return in_context(path, token_in(*content));
}

void Censor::learn(const Sandbox& sandbox, const CredentialNames& names) {
  for (const std::string& path : credential_paths(sandbox, names)) {
    if (path != names.ticket_file()) learn(read_credential(sandbox, path).value_or(""));
  }
}

void Censor::learn(std::string_view credential) {
  std::vector<std::string> words = split(credential, " \t\r\n\"\\,:;{}[]");
  std::erase_if(words, [](const std::string& word) { return word.size() < kShortestSecretWord; });
  if (const Result<std::string> token = token_in(credential)) words.insert(words.begin(), *token);
  for (std::string& word : words) {
    if (secrets_.size() < kMostSecretWords && std::ranges::count(secrets_, word) == 0)
      secrets_.push_back(std::move(word));
  }
}

std::string Censor::clean(std::string_view text) const {
  std::string clean = without_url_secrets(text);
  for (const std::string& secret : secrets_) {
    std::string_view rest = clean;
    std::string next;
    for (std::size_t at = 0; (at = rest.find(secret)) != std::string_view::npos;) {
      next.append(rest.substr(0, at)).append(kElision);
      rest.remove_prefix(at + secret.size());
    }
    if (!next.empty()) clean = next.append(rest);
  }
  return clean;
}

}  // namespace startd::job
