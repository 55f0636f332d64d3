// Takes the input as a token's file, as what a plugin says, and as the shadow's tokens and certificates.
#include "agent/job/transfer/credential_files.h"
#include "agent/pool/auth/delegation.h"
#include "tests/fuzz/target.h"

namespace startd::fuzz {

void fuzz_credentials(std::string_view input) {
  job::Censor censor;
  censor.learn(input);
  if (const Result<std::string> token = job::token_in(input)) {
    require(token->find_first_of("\r\n\"\\ ") == std::string::npos, "a token adds nothing to curl's options");
    if (token->find('.') == std::string::npos && token->find("://") == std::string::npos)
      require(censor.clean(input).find(*token) == std::string::npos, "no plugin gives a token away");
  }

  wire::MessageReader tokens{std::string(input)};
  for (const job::CredentialFile& file : job::read_tokens(1, tokens).value_or({}))
    require(file.path.rfind('/') == job::kTokenFolder.size(), "a token stays in its folder");

  static const wire::Delegation delegation = must(wire::Delegation::begin());
  wire::MessageReader chain{std::string(input)};
  require(!delegation.finish(std::ssize(input), chain), "only a certificate for our key makes a proxy");
}

}  // namespace startd::fuzz
