// send_credential needs root, the site's credential monitor, and a job that runs as its owner.
#include <filesystem>

#include "agent/job/features/feature.h"
#include "agent/node/credential_settings.h"

namespace startd::job::features {
namespace {

// No node has it for every job, so it always brings a clause.
Support probe_kerberos_tickets(const FeatureHost& host) {
  const config::Settings& settings = host.node.settings;
  std::error_code unknown;
  if (!host.keeper.switches_users || !settings.jobs.allow_run_as_owner ||
      !std::filesystem::is_directory(settings.added.get<node::CredentialSettings>().ticket_folder, unknown))
    return {.is_missing = true};
  return {.is_missing = true,
          .not_needed =
              "TARGET.SendCredential =!= true || (TARGET.RunAsOwner =!= false && "
              "(splitUserName(TARGET.User)[1] == MY.UidDomain) =?= true)"};
}

}  // namespace

Feature kerberos_tickets() {
  return {"Kerberos tickets for this job", probe_kerberos_tickets, {}, "TARGET.SendCredential =!= true"};
}

}  // namespace startd::job::features
