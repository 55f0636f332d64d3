// Decodes the commands of condor_drain, condor_vacate, condor_reconfig, condor_off and their kin.
#include <algorithm>
#include <array>

#include "agent/pool/server/command_table.h"
#include "agent/pool/wire/commands.h"
#include "probes/base/text.h"

namespace startd::pool {
namespace {

DrainRequest drain_request_from(const classad::Ad& ad, const CommandCall& call) {
  using Speed = DrainRequest::Speed;
  const std::int64_t how_fast = ad.integer("HowFast").value_or(0);
  DrainRequest request{
      .speed = how_fast <= 0 ? Speed::graceful : (how_fast <= 10 ? Speed::quick : Speed::fast),
      .reason = ad.string("DrainReason").value_or("by command"),
      .requester = call.requester};
  if (const classad::Expr* check = ad.find("CheckExpr")) request.check = *check;
  if (const classad::Expr* start = ad.find("StartExpr")) request.start = *start;
  return request;
}

classad::Ad drain_answer(const Result<std::string>& id) {
  constexpr int kGeneralFailure = 1;
  classad::Ad answer;
  answer.set("Result", static_cast<bool>(id));
  if (!id) {
    answer.set("ErrorString", id.error().message);
    answer.set("ErrorCode", id.error().code != 0 ? id.error().code : kGeneralFailure);
  } else if (!id->empty()) {
    answer.set("RequestID", *id);
  }
  return answer;
}

Result<std::string> drain_then_power(const classad::Ad& ad, const CommandCall& call) {
  using namespace wire::command;
  if (ad.contains("ShutdownTask")) return fail("startd-agent runs no program at shutdown");
  DrainRequest request = drain_request_from(ad, call);
  switch (ad.integer("Command").value_or(-1)) {
    case kDaemonsOff: request.then = DrainRequest::Then::startd_off; break;
    case kMasterOff: request.then = DrainRequest::Then::exit; break;
    case kRestart: request.then = DrainRequest::Then::restart; break;
    case kDcReconfigFull: request.then = DrainRequest::Then::reconfigure; break;
    default: return fail("it asks for an unknown step after draining");
  }
  return call.services.handler.drain(request);
}

PowerRequest power_request_for(std::int64_t command, Daemon addressee) {
  using namespace wire::command;
  using enum PowerRequest::Action;
  using enum PowerRequest::Speed;
  // A startd that is told to exit is started again by its master: this is `condor_restart -startd`.
  const PowerRequest::Action leave = addressee == Daemon::master ? exit : restart;
  switch (command) {
    case kDaemonsOn:
    case kDaemonOn: return {startd_on};
    case kDaemonsOff:
    case kDaemonOff: return {startd_off, graceful};
    case kDaemonsOffFast:
    case kDaemonOffFast: return {startd_off, fast};
    case kDaemonsOffPeaceful:
    case kDaemonOffPeaceful: return {startd_off, peaceful};
    case kRestart: return {restart, graceful};
    case kRestartPeaceful: return {restart, peaceful};
    case kMasterOff: return {exit, graceful};
    case kMasterOffFast: return {exit, fast};
    case kDcOffFast: return {leave, fast};
    case kDcOffPeaceful: return {leave, peaceful};
    default: return {leave, graceful};
  }
}

}  // namespace

Result<> serve_drain(CommandCall& call) {
  using enum DrainRequest::Then;
  constexpr std::array kOnCompletion{stay_drained, resume, exit, restart, reconfigure};
  const classad::Ad ad = TRY(call.payload.ad());
  const auto choice = static_cast<std::size_t>(ad.integer("ResumeOnCompletion").value_or(0));
  if (choice >= kOnCompletion.size()) {
    call.answer.ad(drain_answer(fail("ResumeOnCompletion has an unknown value")));
    return {};
  }
  DrainRequest request = drain_request_from(ad, call);
  request.then = kOnCompletion[choice];
  call.answer.ad(drain_answer(call.services.handler.drain(request)));
  return {};
}

Result<> serve_cancel_drain(CommandCall& call) {
  const std::string id = TRY(call.payload.ad()).string("RequestID").value_or("");
  const Result<> cancelled = call.services.handler.cancel_drain(id, call.requester);
  call.answer.ad(cancelled ? drain_answer("") : drain_answer(cancelled.error()));
  return {};
}

Result<> serve_drain_then_power(CommandCall& call) {
  const classad::Ad ad = TRY(call.payload.ad());
  const Result<std::string> id = drain_then_power(ad, call);
  if (ad.boolean("WantReply") == true) {
    call.answer.ad(drain_answer(id));
    return {};
  }
  return id ? Result<>() : id.error();
}

Result<> serve_vacate(CommandCall& call) {
  using namespace wire::command;
  VacateRequest request{.fast = call.command == kVacateAllFast || call.command == kVacateClaimFast,
                        .requester = call.requester};
  if (call.command == kVacateClaim || call.command == kVacateClaimFast) {
    request.slot = TRY(call.payload.string());
    if (request.slot.empty()) return fail("it names no slot");
  }
  call.services.handler.vacate(request);
  return {};
}

Result<> serve_reconfig(CommandCall& call) {
  call.services.handler.reconfigure(call.requester);
  return {};
}

Result<> serve_power(CommandCall& call) {
  if (find_command(call.command)->has_payload()) {
    const std::string daemon = TRY(call.payload.string());
    if (!equals_nocase(daemon, "startd")) return fail("this node has no {}", printable(daemon.substr(0, 64)));
  }
  PowerRequest request = power_request_for(call.command, call.addressee);
  request.requester = call.requester;
  call.services.handler.power(request);
  return {};
}

Result<> serve_set_knob(CommandCall& call) {
  KnobChange change{.name = TRY(call.payload.string()),
                    .is_persistent = call.command == wire::command::kDcConfigPersist,
                    .requester = call.requester};
  const std::string line = TRY(call.payload.string());
  if (const std::size_t equals = line.find('='); !line.empty()) {
    change.name = trim(std::string_view(line).substr(0, equals));
    change.value =
        trim(std::string_view(line).substr(equals == std::string::npos ? line.size() : equals + 1));
  }
  for (const Level level : call.levels) change.levels.emplace_back(name_of(level));
  if (change.levels.empty()) return fail("it has no access above READ");
  call.answer.integer(call.services.handler.set_knob(change) ? 0 : -1);
  return {};
}

Result<> serve_update_machine_ad(CommandCall& call) {
  classad::Ad ad = TRY(call.payload.ad());
  const bool is_update = ad.string("Command") == "CA_UPDATE_MACHINE_AD";
  for (const char* of_the_request : {"Command", "MyType", "TargetType"}) ad.erase(of_the_request);
  if (is_update) call.services.handler.update_machine_ad(ad, call.requester);
  classad::Ad answer;
  answer.set("Result", is_update ? "Success" : "InvalidRequest");
  if (!is_update) answer.set("ErrorString", "startd-agent does not compute on demand");
  call.answer.ad(answer);
  return {};
}

// Anyone may send this, so it never reaches a claim's session or a capability.
Result<> serve_invalidate_key(CommandCall& call) {
  const std::string text = TRY(call.payload.string());
  call.services.sessions.drop_negotiated(text.substr(0, text.find('\n')));
  return {};
}

}  // namespace startd::pool
