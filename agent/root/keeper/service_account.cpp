#include "agent/root/keeper/service_account.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "probes/base/user_name.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

Result<ServiceAccount> account_of_ids(const std::string& text) {
  const std::vector<std::string> ids = split(text, ".");
  const std::int64_t uid = ids.size() == 2 ? parse_integer(ids[0]).value_or(-1) : -1;
  const std::int64_t gid = ids.size() == 2 ? parse_integer(ids[1]).value_or(-1) : -1;
  if (uid < 0 || gid < 0 || uid > INT32_MAX || gid > INT32_MAX)
    return fail("CONDOR_IDS is '{}', not UID.GID", text);
  return ServiceAccount{static_cast<uid_t>(uid), static_cast<gid_t>(gid),
                        user_name(static_cast<uid_t>(uid)).value_or("")};
}

Result<ServiceAccount> configured_account(const config::Settings& settings) {
  if (const char* ids = std::getenv("CONDOR_IDS")) return account_of_ids(ids);
  if (!settings.daemon.condor_ids.empty()) return account_of_ids(settings.daemon.condor_ids);
  if (const passwd* entry = getpwnam("condor")) return ServiceAccount{entry->pw_uid, entry->pw_gid, "condor"};
  return fail(
      "there is no account 'condor' for the daemon to run as; create it with 'useradd --system condor', or "
      "set CONDOR_IDS to the UID.GID of another unprivileged account");
}

// HTCondor's account is in it, which makes whoever takes over that account root.
bool leave_docker_group() {
  const group* docker = getgrnam("docker");
  std::vector<gid_t> groups(std::max(getgroups(0, nullptr), 0));
  if (docker == nullptr || getgroups(static_cast<int>(groups.size()), groups.data()) < 0) return true;
  std::erase(groups, docker->gr_gid);
  return setgroups(groups.size(), groups.data()) == 0;
}

}  // namespace

Result<ServiceAccount> find_service_account(const config::Settings& settings) {
  if (!privileges().switches_users) return ServiceAccount{privileges().uid, privileges().gid};
  ServiceAccount account = TRY(configured_account(settings));
  if (account.uid == 0 || account.gid == 0) {
    return fail(
        "the daemon reads from the network, so it does not run as root; set CONDOR_IDS to the UID.GID of an "
        "unprivileged account");
  }
  return account;
}

Result<> become(const ServiceAccount& account) {
  if (privileges().switches_users) {
    // Not even through a setuid program. The rest stays for the site's scripts, which may use sudo.
    for (const int capability : {CAP_SYS_BOOT, CAP_SYS_TIME, CAP_SYS_PACCT, CAP_WAKE_ALARM, CAP_MAC_ADMIN,
                                 CAP_MAC_OVERRIDE, CAP_AUDIT_CONTROL, CAP_BLOCK_SUSPEND})
      prctl(PR_CAPBSET_DROP, capability);
    const int grouped =
        account.name.empty() ? setgroups(0, nullptr) : initgroups(account.name.c_str(), account.gid);
    if (grouped != 0 || !leave_docker_group() || setresgid(account.gid, account.gid, account.gid) != 0 ||
        setresuid(account.uid, account.uid, account.uid) != 0) {
      return fail_errno("cannot become user {} of group {}", account.uid, account.gid);
    }
  }
  if (prctl(PR_SET_DUMPABLE, 0) != 0) return fail_errno("cannot protect the daemon's memory");
  return {};
}

}  // namespace startd::root
