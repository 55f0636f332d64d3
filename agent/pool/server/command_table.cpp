#include "agent/pool/server/command_table.h"

#include <algorithm>
#include <span>

#include "agent/pool/wire/commands.h"
#include "probes/base/text.h"

namespace startd::pool {
namespace {

Result<> serve_nothing(CommandCall&) { return {}; }

std::span<const CommandSpec> all_commands() {
  using namespace wire::command;
  using enum CommandSpec::Traits;
  constexpr unsigned kClaim = kPayload | kOnClaim;
  constexpr unsigned kToEither = kToStartd | kToMaster;
  constexpr Level kAdmin = Level::administrator;

  static constexpr CommandSpec kCommands[] = {
      {kRequestClaim, "REQUEST_CLAIM", Level::daemon, kClaim, serve_request_claim},
      {kActivateClaim, "ACTIVATE_CLAIM", Level::daemon, kClaim, serve_activate_claim},
      {kDeactivateClaim, "DEACTIVATE_CLAIM", Level::daemon, kClaim, serve_deactivate_claim},
      {kDeactivateClaimForcibly, "DEACTIVATE_CLAIM_FORCIBLY", Level::daemon, kClaim, serve_deactivate_claim},
      {kDeactivateClaimJobDone, "DEACTIVATE_CLAIM_JOB_DONE", Level::daemon, kClaim, serve_deactivate_claim},
      {kDeactivateClaimFinalTransfer, "DEACTIVATE_CLAIM_FINAL_XFER", Level::daemon, kClaim,
       serve_deactivate_claim},
      {kReleaseClaim, "RELEASE_CLAIM", Level::daemon, kClaim, serve_claim_notice},
      {kAlive, "ALIVE", Level::daemon, kClaim, serve_claim_notice},
      {kSuspendClaim, "SUSPEND_CLAIM", Level::daemon, kClaim, serve_claim_notice},
      {kContinueClaim, "CONTINUE_CLAIM", Level::daemon, kClaim, serve_claim_notice},
      {kMatchInfo, "MATCH_INFO", Level::negotiator, kClaim, serve_claim_notice},
      {kClassAdCommand, "CA_CMD", Level::write, kClaim, serve_reconnect},
      {kCoalesceSlots, "COALESCE_SLOTS", Level::daemon, kClaim, serve_coalesce},
      {kCreateJobOwnerSecSession, "CREATE_JOB_OWNER_SEC_SESSION", Level::daemon, kClaim, serve_owner_session},
      {kStartSshd, "START_SSHD", Level::read, kPayload | kFromOwner, serve_visit},
      {kStarterPeek, "STARTER_PEEK", Level::read, kPayload | kFromOwner, serve_visit},

      {kQueryStartdAds, "QUERY_STARTD_ADS", Level::read, kPayload | kToStartd, serve_query},
      {kQueryMultipleAds, "QUERY_MULTIPLE_ADS", Level::read, kPayload | kToStartd, serve_query},
      {kGetHistory, "GET_HISTORY", Level::read, kPayload | kToStartd, serve_history},
      {kDcFetchLog, "DC_FETCH_LOG", kAdmin, kPayload | kToEither, serve_fetch_log},
      {kConfigVal, "CONFIG_VAL", Level::read, kPayload | kToEither | kAsksWho, serve_config_value},
      {kDcConfigVal, "DC_CONFIG_VAL", Level::read, kPayload | kToEither | kAsksWho, serve_config_value},

      {kDcConfigPersist, "DC_CONFIG_PERSIST", Level::read, kPayload | kToEither | kAsksWho, serve_set_knob},
      {kDcConfigRuntime, "DC_CONFIG_RUNTIME", Level::read, kPayload | kToEither | kAsksWho, serve_set_knob},
      // HTCondor asks only for WRITE, which by default any job on this host has.
      {kAuthenticatedClassAdCommand, "CA_AUTH_CMD", kAdmin, kPayload | kToStartd, serve_update_machine_ad},
      {kDrainJobs, "DRAIN_JOBS", kAdmin, kPayload | kToStartd, serve_drain},
      {kCancelDrainJobs, "CANCEL_DRAIN_JOBS", kAdmin, kPayload | kToStartd, serve_cancel_drain},
      {kVacateAllClaims, "VACATE_ALL_CLAIMS", kAdmin, kToStartd, serve_vacate},
      {kVacateAllFast, "VACATE_ALL_FAST", kAdmin, kToStartd, serve_vacate},
      {kVacateClaim, "VACATE_CLAIM", kAdmin, kPayload | kToStartd, serve_vacate},
      {kVacateClaimFast, "VACATE_CLAIM_FAST", kAdmin, kPayload | kToStartd, serve_vacate},
      {kDcReconfig, "DC_RECONFIG", kAdmin, kToEither, serve_reconfig},
      {kDcReconfigFull, "DC_RECONFIG_FULL", kAdmin, kToEither, serve_reconfig},

      {kDaemonsOn, "DAEMONS_ON", kAdmin, kToMaster, serve_power},
      {kDaemonsOff, "DAEMONS_OFF", kAdmin, kToMaster, serve_power},
      {kDaemonsOffFast, "DAEMONS_OFF_FAST", kAdmin, kToMaster, serve_power},
      {kDaemonsOffPeaceful, "DAEMONS_OFF_PEACEFUL", kAdmin, kToMaster, serve_power},
      {kDaemonsOffFlex, "DAEMONS_OFF_FLEX", kAdmin, kPayload | kToMaster, serve_drain_then_power},
      {kDaemonOn, "DAEMON_ON", kAdmin, kPayload | kToMaster, serve_power},
      {kDaemonOff, "DAEMON_OFF", kAdmin, kPayload | kToMaster, serve_power},
      {kDaemonOffFast, "DAEMON_OFF_FAST", kAdmin, kPayload | kToMaster, serve_power},
      {kDaemonOffPeaceful, "DAEMON_OFF_PEACEFUL", kAdmin, kPayload | kToMaster, serve_power},
      {kRestart, "RESTART", kAdmin, kToMaster, serve_power},
      {kRestartPeaceful, "RESTART_PEACEFUL", kAdmin, kToMaster, serve_power},
      {kMasterOff, "MASTER_OFF", kAdmin, kToMaster, serve_power},
      {kMasterOffFast, "MASTER_OFF_FAST", kAdmin, kToMaster, serve_power},
      {kDcOffGraceful, "DC_OFF_GRACEFUL", kAdmin, kToEither, serve_power},
      {kDcOffFast, "DC_OFF_FAST", kAdmin, kToEither, serve_power},
      {kDcOffPeaceful, "DC_OFF_PEACEFUL", kAdmin, kToEither, serve_power},
      {kDcOffForce, "DC_OFF_FORCE", kAdmin, kToEither, serve_power},
      // These two only warn a startd of what its master is about to be told, and we are both.
      {kDcSetPeacefulShutdown, "DC_SET_PEACEFUL_SHUTDOWN", kAdmin, kToStartd, serve_nothing},
      {kDcSetForceShutdown, "DC_SET_FORCE_SHUTDOWN", kAdmin, kToStartd, serve_nothing},

      {kDcInvalidateKey, "DC_INVALIDATE_KEY", Level::anyone, kPayload, serve_invalidate_key},
      {kDcNop, "DC_NOP", Level::anyone, 0, serve_nothing},
      {kDcNopRead, "DC_NOP_READ", Level::read, kToEither, serve_nothing},
      {kDcNopWrite, "DC_NOP_WRITE", Level::write, kToEither, serve_nothing},
      {kDcNopNegotiator, "DC_NOP_NEGOTIATOR", Level::negotiator, 0, serve_nothing},
      {kDcNopAdministrator, "DC_NOP_ADMINISTRATOR", kAdmin, kToEither, serve_nothing},
      {kDcNopOwner, "DC_NOP_OWNER", kAdmin, kToEither, serve_nothing},
      {kDcNopDaemon, "DC_NOP_DAEMON", Level::daemon, 0, serve_nothing},
  };
  return kCommands;
}

}  // namespace

bool CommandSpec::is_admitted_by(const Session& session) const {
  switch (session.kind) {
    case Session::Kind::claim: return (traits & kOnClaim) != 0;
    case Session::Kind::owner: return (traits & kFromOwner) != 0;
    case Session::Kind::capability: return is_for(session.daemon);
    case Session::Kind::negotiated: return number == session.command;
  }
  return false;
}

const CommandSpec* find_command(std::int64_t number) {
  const auto commands = all_commands();
  const auto found =
      std::find_if(commands.begin(), commands.end(), [&](const auto& each) { return each.number == number; });
  return found == commands.end() ? nullptr : &*found;
}

std::string capability_commands(Daemon daemon) {
  std::vector<std::string> numbers;
  for (const CommandSpec& command : all_commands()) {
    if (command.is_for(daemon)) numbers.push_back(std::to_string(command.number));
  }
  return join(numbers, ",");
}

}  // namespace startd::pool
