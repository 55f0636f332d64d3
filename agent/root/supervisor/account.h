// The account that a pool job runs as.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "agent/root/supervisor/launcher.h"

namespace startd::root {

struct Account {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string home;

  bool operator==(const Account&) const = default;
};

// Refuses root's and the daemon's user and group. Without root, the answer is always our own account.
// May wait for a directory service.
Result<Account> find_job_account(const std::string& name, const LaunchPolicy& policy);

// Only one that the account is in already. Does nothing if `group` is empty.
Result<> choose_primary_group(Account& account, const std::string& group);

// Loads the libraries that look-ups need, so that all supervisors share one copy.
void preload_account_lookups();

// For good. The process is killed when its parent ends.
Result<> become_account(const Account& account, bool no_new_privileges);

}  // namespace startd::root
