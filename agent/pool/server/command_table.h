// Every command that this node serves: who may send it, and what decodes it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/pool/links/publisher.h"
#include "agent/pool/server/requests.h"
#include "agent/pool/server/session_table.h"

namespace startd::pool {

class QueryQueue;

// What commands act on.
struct Services {
  CommandHandler& handler;
  SessionTable& sessions;
  const Publisher& publisher;
};

// One authorized command.
struct CommandCall {
  std::int64_t command;
  wire::MessageReader payload;
  std::string requester;
  wire::Ip peer;
  bool peer_is_local;
  std::vector<Level> levels;  // with kAsksWho, those above READ that the peer has
  std::optional<wire::ClaimId> session_claim;
  std::string session_run;  // as in Session
  Daemon addressee;
  Services& services;
  QueryQueue& queries;
  // For a reply that the handler may keep. Taking it with std::move() tells the exchange to wait.
  std::weak_ptr<Exchange> exchange;
  // Otherwise this is the reply; it may stay empty.
  wire::MessageWriter answer{};
};

struct CommandSpec {
  enum Traits : unsigned {
    kPayload = 1,
    kOnClaim = 2,     // a claim's session admits it
    kToStartd = 4,    // the startd's capability admits it
    kToMaster = 8,    // the master's does
    kAsksWho = 16,    // what it does depends on the peer's levels
    kFromOwner = 32,  // the session of a job's owner admits it
  };

  bool has_payload() const { return (traits & kPayload) != 0; }
  bool is_for(Daemon daemon) const {
    return (traits & (daemon == Daemon::master ? kToMaster : kToStartd)) != 0;
  }
  bool is_admitted_by(const Session& session) const;

  std::int64_t number;
  std::string_view name;
  Level level;
  unsigned traits;
  Result<> (*run)(CommandCall&);
};

// Null if we do not serve it.
const CommandSpec* find_command(std::int64_t number);
// "447,512,...": what a daemon's capability admits.
std::string capability_commands(Daemon daemon);

// claim_commands.cpp
Result<> serve_request_claim(CommandCall& call);
Result<> serve_activate_claim(CommandCall& call);
Result<> serve_deactivate_claim(CommandCall& call);
Result<> serve_claim_notice(CommandCall& call);
Result<> serve_reconnect(CommandCall& call);

// job_commands.cpp
Result<> serve_owner_session(CommandCall& call);
Result<> serve_visit(CommandCall& call);
Result<> serve_coalesce(CommandCall& call);

// admin_commands.cpp
Result<> serve_drain(CommandCall& call);
Result<> serve_cancel_drain(CommandCall& call);
Result<> serve_drain_then_power(CommandCall& call);
Result<> serve_vacate(CommandCall& call);
Result<> serve_reconfig(CommandCall& call);
Result<> serve_power(CommandCall& call);
Result<> serve_set_knob(CommandCall& call);
Result<> serve_update_machine_ad(CommandCall& call);
Result<> serve_invalidate_key(CommandCall& call);

// query_commands.cpp
Result<> serve_query(CommandCall& call);
Result<> serve_config_value(CommandCall& call);
// All of the ad if `names` is empty.
classad::Ad projected(const classad::Ad& ad, const std::vector<std::string>& names);

// record_commands.cpp
Result<> serve_history(CommandCall& call);
Result<> serve_fetch_log(CommandCall& call);

}  // namespace startd::pool
