#include "agent/root/supervisor/account.h"

#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "probes/base/text.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

std::vector<gid_t> groups_of(const char* name, gid_t primary) {
  int count = 32;
  std::vector<gid_t> groups;
  do {
    groups.resize(count);
  } while (getgrouplist(name, primary, groups.data(), &count) < 0 && count > std::ssize(groups));
  groups.resize(count);
  return groups;
}

Account own_account() {
  const passwd* entry = getpwuid(privileges().uid);
  return {entry != nullptr ? entry->pw_name : std::to_string(privileges().uid),
          privileges().uid,
          privileges().gid,
          {},
          entry != nullptr ? entry->pw_dir : ""};
}

}  // namespace

Result<Account> find_job_account(const std::string& name, const LaunchPolicy& policy) {
  if (!privileges().switches_users) return own_account();
  const passwd* entry = name.find('\0') == std::string::npos ? getpwnam(name.c_str()) : nullptr;
  if (entry == nullptr)
    return Error{fmt::format("this machine has no account \"{}\"", printable(name)), ENOENT};
  Account account{entry->pw_name, entry->pw_uid, entry->pw_gid, {}, entry->pw_dir};
  const auto is_privileged = [&](gid_t gid) { return gid == 0 || gid == policy.daemon_gid; };
  // To setresuid(), -1 means "stay root".
  if (account.uid == 0 || account.uid == policy.daemon_uid || account.uid == static_cast<uid_t>(-1) ||
      is_privileged(account.gid) || account.gid == static_cast<gid_t>(-1)) {
    return Error{
        fmt::format("jobs may not run as \"{}\": it has the user or group of root or of the agent", name),
        EPERM};
  }
  account.groups = groups_of(account.name.c_str(), account.gid);
  std::erase_if(account.groups, is_privileged);
  return account;
}

Result<> choose_primary_group(Account& account, const std::string& group) {
  if (group.empty()) return {};
  const auto* entry = getgrnam(group.c_str());
  if (entry == nullptr || std::ranges::count(account.groups, entry->gr_gid) == 0)
    return fail("the account {} is in no group \"{}\" on this node", account.name, printable(group));
  account.gid = entry->gr_gid;
  return {};
}

void preload_account_lookups() {
  if (const passwd* root = privileges().switches_users ? getpwuid(0) : nullptr)
    groups_of(std::string(root->pw_name).c_str(), 0);
}

Result<> become_account(const Account& account, bool no_new_privileges) {
  const pid_t parent = getppid();
  if (privileges().switches_users && (setgroups(account.groups.size(), account.groups.data()) != 0 ||
                                      setresgid(account.gid, account.gid, account.gid) != 0 ||
                                      setresuid(account.uid, account.uid, account.uid) != 0)) {
    return fail_errno("cannot become the user {}", account.name);
  }
  if (no_new_privileges && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
    return fail_errno("cannot disable setuid programs");
  // Until it execs, its memory is a copy of root's.
  prctl(PR_SET_DUMPABLE, 0);
  // A change of user clears this signal.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) return fail("the job's supervisor is gone");
  return {};
}

}  // namespace startd::root
