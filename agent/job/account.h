// Which account a job runs as. Pure: it gives a name, which the launcher resolves. The launcher must still
// refuse a name that turns out to have uid 0.
#pragma once

#include <string>

#include "slots/classad/ad.h"

namespace startd::job {

struct AccountOptions {
  std::string uid_domain;              // UID_DOMAIN
  bool trust_uid_domain = false;       // TRUST_UID_DOMAIN
  bool trust_local_uid_domain = true;  // TRUST_LOCAL_UID_DOMAIN
  bool allow_run_as_owner = true;      // STARTER_ALLOW_RUNAS_OWNER
  std::string slot_user;               // this slot's SLOTn_USER, else NOBODY_SLOT_USER, else empty
};

// Where the shadow's connection came from.
struct SubmitHost {
  std::string name;       // by reverse look-up, never the peer's own word; empty if unknown
  bool is_local = false;  // one of this machine's addresses
};

struct Account {
  enum class Kind { owner, slot_user, nobody };

  Kind kind = Kind::nobody;
  std::string name;
  bool operator==(const Account&) const = default;
};

// Whether the submit host's name would change the answer, so that a look-up is worth its time.
bool account_depends_on_host_name(const classad::Ad& job, bool host_is_local, const AccountOptions& options);
// Otherwise a site may do without `nobody`, as long as its jobs run as their owners.
bool needs_shared_account(const AccountOptions& options);
// A job whose owner is root runs like one from a foreign domain.
Account choose_account(const classad::Ad& job, const SubmitHost& host, const AccountOptions& options);

}  // namespace startd::job
