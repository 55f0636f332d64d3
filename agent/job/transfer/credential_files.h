// A job's credentials in its sandbox, for the processes that run as its user. No failure quotes a secret.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/job/credential_names.h"
#include "agent/job/transfer/sandbox.h"
#include "agent/pool/wire/message.h"
#include "probes/base/fields.h"

namespace startd::job {

inline constexpr std::size_t kMaxCredentialBytes = std::size_t{1} << 20;

struct CredentialFile {
  std::string path;  // in the sandbox
  std::string content;
};

// The shadow's answer to getcreds, whose first integer is `more`.
Result<std::vector<CredentialFile>> read_tokens(std::int64_t more, wire::MessageReader& rest);

// Readers see the old content or the new, and only the job's user may be one.
Result<> install_credential(const Sandbox& sandbox, const CredentialFile& file);
// The same, by a helper.
Fields credentials_errand(const std::string& sandbox, const std::vector<CredentialFile>& files);
Result<> install_credentials(const Fields& errand);

// The paths of those that the job has.
std::vector<std::string> credential_paths(const Sandbox& sandbox, const CredentialNames& names);

// A token's file is JSON with `access_token`, or has the bare token in a line.
Result<std::string> token_in(std::string_view content);
// For "NAME+https://...". Empty if the URL names no token.
Result<std::string> token_for(std::string_view url, const Sandbox& sandbox);

// Takes secrets out of what a plugin says, which ends up in logs, ads and hold reasons.
class Censor {
 public:
  // As they are now: they may be renewed while a plugin runs.
  void learn(const Sandbox& sandbox, const CredentialNames& names);
  void learn(std::string_view credential);
  // Also drops the query and the password of each URL.
  std::string clean(std::string_view text) const;

 private:
  std::vector<std::string> secrets_;
};

}  // namespace startd::job
