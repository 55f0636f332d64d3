// Which credentials a job has, and where they lie in its sandbox. Pure.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "probes/base/arguments.h"
#include "slots/classad/ad.h"

namespace startd::job {

inline constexpr std::string_view kTokenFolder = ".condor_creds";
// What the name of a credential begins with while it is being written, or once it has been replaced.
inline constexpr std::string_view kCredentialDraftPrefix = ".credential-draft-";
// All that CredentialNames::of() reads.
inline constexpr std::array<std::string_view, 5> kCredentialAttributes = {
    "OAuthServicesNeeded", "OsUser", "Owner", "SendCredential", "x509userproxy"};

struct CredentialNames {
  static CredentialNames of(const classad::Ad& job);

  bool any() const { return !proxy.empty() || has_tokens || !ticket_user.empty(); }
  std::string ticket_file() const { return ticket_user.empty() ? "" : ticket_user + ".cc"; }
  // For the job, its plugins and the site's hooks.
  Environment variables(const std::string& sandbox) const;
  // Takes a path in the sandbox, without links.
  bool covers(std::string_view path) const;

  std::string proxy;
  bool has_tokens = false;
  std::string ticket_user;
};

// In the sandbox, for "box", "box*handle" as the job's ad has it, or "box.handle" as a URL does.
std::string token_file(std::string_view service, char before_handle);

}  // namespace startd::job
