// The unprivileged account that the daemon runs as.
#pragma once

#include <sys/types.h>

#include <string>

#include "slots/settings/settings.h"

namespace startd::root {

struct ServiceAccount {
  uid_t uid = 0;
  gid_t gid = 0;
  std::string name;  // empty if CONDOR_IDS names no account
};

// CONDOR_IDS, else `condor`. Without root, the caller's own account.
Result<ServiceAccount> find_service_account(const config::Settings& settings);
// For good. Other processes of the account cannot read this one's memory afterwards.
Result<> become(const ServiceAccount& account);

}  // namespace startd::root
