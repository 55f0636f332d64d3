#include "agent/job/account.h"

#include <optional>

#include "probes/base/text.h"

namespace startd::job {
namespace {

// The owner, if the job may run as that account provided that its submit host belongs to our domain.
std::optional<std::string> claimed_owner(const classad::Ad& job, const AccountOptions& options) {
  if (!options.allow_run_as_owner || !job.boolean("RunAsOwner").value_or(true)) return std::nullopt;
  const std::string domain = job.string("UidDomain").value_or("");
  if (domain.empty() || !equals_nocase(domain, options.uid_domain)) return std::nullopt;
  std::string owner = job.string("OsUser").value_or(job.string("Owner").value_or(""));
  if (owner.empty() || owner == "root") return std::nullopt;
  return owner;
}

bool trusts_any_name(bool host_is_local, const AccountOptions& options) {
  return options.trust_uid_domain || (host_is_local && options.trust_local_uid_domain);
}

bool is_in_domain(std::string_view host, std::string_view domain) {
  if (!ends_with_nocase(host, domain)) return false;
  return host.size() == domain.size() || domain[0] == '.' || host[host.size() - domain.size() - 1] == '.';
}

}  // namespace

bool account_depends_on_host_name(const classad::Ad& job, bool host_is_local, const AccountOptions& options) {
  return !trusts_any_name(host_is_local, options) && claimed_owner(job, options);
}

bool needs_shared_account(const AccountOptions& options) {
  return !options.allow_run_as_owner || choose_account({}, {}, options).kind != Account::Kind::nobody;
}

Account choose_account(const classad::Ad& job, const SubmitHost& host, const AccountOptions& options) {
  const std::optional<std::string> owner = claimed_owner(job, options);
  if (owner && (trusts_any_name(host.is_local, options) || is_in_domain(host.name, options.uid_domain))) {
    return {Account::Kind::owner, *owner};
  }
  const std::string& slot_user = options.slot_user;
  if (slot_user.empty() || slot_user == "root" || slot_user == "nobody") {
    return {Account::Kind::nobody, "nobody"};
  }
  return {Account::Kind::slot_user, slot_user};
}

}  // namespace startd::job
