// Where the job's life meets its credentials.
#include "agent/daemon/claims/activation.h"

namespace startd::daemon {

void Activation::make_credentials() {
  job::CredentialNames names = job::CredentialNames::of(owner_.job);
  if (!names.any()) return;
  credentials_ = std::make_unique<JobCredentials>(
      JobCredentials::Job{owner_.services, *supervision_, owner_.job, site_, owner_.id, label(), owner_.save},
      std::move(names));
}

void Activation::fetch_credentials(const std::function<void()>& then) {
  // The account's tickets may be those of anybody who has ever had it.
  if (account_.kind != job::Account::Kind::owner && owner_.job.boolean("SendCredential") == true) {
    return handle(
        {EventKind::failed,
         job::Hold{job::hold_code::kCorruptedCredential, 0,
                   "the job would run as " + account_.name +
                       " on this node, and only one that runs as its owner gets Kerberos tickets"}});
  }
  make_credentials();
  if (!credentials_) return then();
  credentials_->fetch(shadow_->link(), [this, task = task_->lifetime.watch(),
                                        then](const std::optional<job::Verdict>& failure) {
    if (task) failure ? handle({EventKind::failed, enforce(*failure)}) : then();
  });
}

void Activation::renew_proxy(const pool::ProxyOffer& offer, pool::ProxyReply reply) {
  if (credentials_) credentials_->renew_proxy(offer, std::move(reply));
}

}  // namespace startd::daemon
