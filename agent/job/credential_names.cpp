#include "agent/job/credential_names.h"

#include <algorithm>

#include "agent/job/names.h"
#include "probes/base/text.h"

namespace startd::job {

CredentialNames CredentialNames::of(const classad::Ad& job) {
  CredentialNames names;
  if (const std::string path = job.string("x509userproxy").value_or(""); path != kNullFile)
    names.proxy = base_name(path);
  names.has_tokens = !split(job.string("OAuthServicesNeeded").value_or("")).empty();
  if (job.boolean("SendCredential").value_or(false))
    names.ticket_user = job.string("OsUser").value_or(job.string("Owner").value_or(""));
  return names;
}

Environment CredentialNames::variables(const std::string& sandbox) const {
  Environment variables;
  if (!proxy.empty()) variables["X509_USER_PROXY"] = join_path(sandbox, proxy);
  if (has_tokens) variables["_CONDOR_CREDS"] = join_path(sandbox, kTokenFolder);
  if (!ticket_user.empty()) variables["KRB5CCNAME"] = "FILE:" + join_path(sandbox, ticket_file());
  return variables;
}

bool CredentialNames::covers(std::string_view path) const {
  const std::string_view top = path.substr(0, path.find('/'));
  return any() && !top.empty() &&
         (top == proxy || top == ticket_file() || (has_tokens && top == kTokenFolder) ||
          top.starts_with(kCredentialDraftPrefix));
}

std::string token_file(std::string_view service, char before_handle) {
  std::string name(service);
  std::ranges::replace(name, before_handle, '_');
  std::ranges::replace(name, '/', '_');
  return fmt::format("{}/{}.use", kTokenFolder, name);
}

}  // namespace startd::job
