#include "agent/node/credential_settings.h"

#include <algorithm>

#include "probes/base/text.h"

namespace startd::node {
namespace {

template <auto member>
constexpr auto kCredentialField = config::added_field<CredentialSettings, member>;
constexpr config::KnobType kSecondsOrNever{.syntax = config::KnobType::Syntax::integer, .min = INT32_MIN};

constexpr config::Knob kCredentialKnobs[] = {
    {"SEC_CREDENTIAL_REFRESH", kSecondsOrNever, "300", kCredentialField<&CredentialSettings::refresh_seconds>,
     "Seconds between renewals of a job's tokens and Kerberos tickets; 0 for none."},
    {"SEC_CREDENTIAL_DIRECTORY_KRB",
     {config::KnobType::Syntax::text},
     "",
     kCredentialField<&CredentialSettings::ticket_folder>,
     "The folder of the site's credential monitor. Without it, a job with `send_credential` does not match."},
    {"SEC_CREDENTIAL_REFRESH_INTERVAL", kSecondsOrNever, "-1",
     kCredentialField<&CredentialSettings::ticket_seconds>,
     "Tickets in that folder that are this many seconds old are fetched anew for the next job; -1 for "
     "never."},
    {"CREDD_POLLING_TIMEOUT",
     {config::KnobType::Syntax::seconds},
     "20",
     kCredentialField<&CredentialSettings::monitor_seconds>,
     "How long the monitor may take to make a user's tickets."},
    {"SEC_CREDENTIAL_SWEEP_DELAY",
     {config::KnobType::Syntax::seconds},
     "3600",
     kCredentialField<&CredentialSettings::sweep_delay>,
     "How long they stay in that folder after the user's last job."},
    {"SEC_CREDENTIAL_SWEEP_INTERVAL", kSecondsOrNever, "300",
     kCredentialField<&CredentialSettings::sweep_interval>, "Seconds between looks for those; 0 for none."},
    {"CREDMON_KRB",
     {config::KnobType::Syntax::text},
     "/usr/sbin/condor_credmon_krb",
     kCredentialField<&CredentialSettings::monitor>,
     "The monitor. The agent runs it, as root, if `DAEMON_LIST` has `CREDMON_KRB`."},
    {"CREDMON_KRB_ARGS",
     {config::KnobType::Syntax::arguments},
     "",
     kCredentialField<&CredentialSettings::monitor_arguments>,
     "Its arguments."},
};

}  // namespace

std::span<const config::Knob> credential_knobs() { return kCredentialKnobs; }

std::vector<std::string> monitor_command(const config::Settings& settings) {
  const auto& knobs = settings.added.get<CredentialSettings>();
  const std::vector<std::string> daemons =
      split(to_upper(settings.config->value("DAEMON_LIST").value_or("")));
  if (knobs.ticket_folder.empty() || std::ranges::count(daemons, "CREDMON_KRB") == 0) return {};
  std::vector<std::string> command = knobs.monitor_arguments;
  command.insert(command.begin(), knobs.monitor);
  return command;
}

}  // namespace startd::node
