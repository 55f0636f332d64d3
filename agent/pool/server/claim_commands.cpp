// Decodes the commands of schedds, shadows and negotiators, and encodes the replies to them.
#include <algorithm>

#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/server/command_table.h"
#include "agent/pool/wire/commands.h"
#include "probes/base/text.h"

namespace startd::pool {
namespace {

constexpr int kRefused = 0;
constexpr int kAccepted = 1;
constexpr int kTryAgain = 2;
constexpr int kLeftoversFollow = 5;
constexpr int kClaimedSlotFollows = 7;
constexpr std::int64_t kMaxClaimsInRequest = 4096;

// Nothing if the claim is unknown or has ended, which is normal: a peer's knowledge lags.
Result<std::optional<wire::ClaimId>> named_claim(const CommandCall& call, std::string_view id) {
  if (call.session_claim && !call.session_claim->matches(id)) {
    return fail("it names a claim other than that of its session");
  }
  return call.services.sessions.live_claim(id);
}

Result<std::optional<wire::ClaimId>> read_claim(CommandCall& call) {
  return named_claim(call, TRY(call.payload.string()));
}

Result<std::vector<wire::ClaimId>> read_preempted(CommandCall& call) {
  const std::int64_t count = call.payload.at_end() ? 0 : TRY(call.payload.integer());
  if (count > kMaxClaimsInRequest) return fail("it would preempt over {} claims", kMaxClaimsInRequest);
  std::vector<wire::ClaimId> claims;
  for (std::int64_t i = 0; i < count; ++i) {
    auto claim = call.services.sessions.live_claim(TRY(call.payload.string()));
    if (claim) claims.push_back(*std::move(claim));
  }
  return claims;
}

classad::Ad outcome_ad(const Result<>& outcome) {
  classad::Ad ad;
  ad.set("Result", outcome ? "Success" : "Failure");
  if (!outcome) ad.set("ErrorString", outcome.error().message);
  return ad;
}

Result<> serve_locate(CommandCall& call, const classad::Ad& request) {
  const auto claim = TRY(named_claim(call, request.string("ClaimId").value_or("")));
  const Result<> found =
      !claim ? fail("the claim has ended")
             : call.services.handler.locate_job({*claim, request.string("GlobalJobId").value_or(""),
                                                 request.string("ScheddIpAddr").value_or("")});
  classad::Ad answer = outcome_ad(found);
  if (found) answer.set("StarterIpAddr", call.services.publisher.address(Daemon::startd));
  call.answer.ad(answer);
  return {};
}

}  // namespace

Result<> serve_request_claim(CommandCall& call) {
  const auto claim = TRY(read_claim(call));
  if (!claim) {
    call.answer.integer(kRefused);
    return {};
  }
  ClaimRequest request{.claim = *claim, .job = TRY(call.payload.job_ad()), .peer = call.peer};
  request.peer_version = call.peer_version;
  request.schedd_address = TRY(call.payload.string());
  request.alive_interval =
      std::chrono::seconds(std::clamp<std::int64_t>(TRY(call.payload.integer()), 0, INT32_MAX));
  request.preempted = TRY(read_preempted(call));

  const auto asks = [&](std::string_view name) { return request.job.boolean(name).value_or(false); };
  request.dynamic_slots = std::clamp<std::int64_t>(
      request.job.integer("_condor_NUM_DYNAMIC_SLOTS").value_or(1), 1, kMaxClaimsInRequest);
  request.wants_leftovers = asks("_condor_SEND_LEFTOVERS");
  ClaimReply reply(std::move(call.exchange), asks("_condor_SEND_CLAIMED_AD"), request.wants_leftovers);
  call.services.handler.request_claim(std::move(request), std::move(reply));
  return {};
}

void ClaimReply::accept(const std::vector<ClaimedSlot>& slots, const std::optional<ClaimedSlot>& leftovers) {
  wire::MessageWriter answer;
  classad::Ad extra = contact_ad();
  for (const ClaimedSlot& slot : slots) {
    if (!wants_slots_) break;
    classad::Ad own = extra;
    if (!slot.version.empty()) own.set("CondorVersion", slot.version);
    answer.integer(kClaimedSlotFollows).string(slot.claim.secret_text()).ad(slot.ad, own);
  }
  if (!leftovers || !wants_leftovers_) return finish(answer.integer(kAccepted));
  if (!slots.empty()) extra.set("LastSlotName", slots.back().ad.string("Name").value_or(""));
  finish(answer.integer(kLeftoversFollow).string(leftovers->claim.secret_text()).ad(leftovers->ad, extra));
}

void ClaimReply::refuse() { finish(wire::MessageWriter().integer(kRefused)); }

Result<> serve_data_slot(CommandCall& call) {
  const auto claim = TRY(named_claim(call, TRY(call.payload.ad()).string("ClaimId").value_or("")));
  const Result<classad::Ad> slot =
      claim ? call.services.handler.make_data_slot(*claim) : fail("the claim has ended");
  classad::Ad answer = outcome_ad(slot ? Result<>() : slot.error());
  if (slot) answer.set("ClaimId", claim->secret_text());
  call.answer.ad(answer).ad(slot.value_or({}));
  return {};
}

Result<> serve_activate_claim(CommandCall& call) {
  const auto claim = TRY(read_claim(call));
  TRY(call.payload.integer());  // which kind of starter: unused for many years
  classad::Ad job = TRY(call.payload.job_ad());
  ActivationReply reply(std::move(call.exchange),
                        job.boolean("_condor_send_activation_failure_ad").value_or(false));
  if (claim) {
    call.services.handler.activate_claim({*claim, std::move(job), call.peer, call.peer_is_local},
                                         std::move(reply));
  } else {
    reply.refuse(Refusal::unknown_claim, "the claim has ended");
  }
  return {};
}

std::unique_ptr<ShadowLink> ActivationReply::accept() {
  return continue_as_link(wire::MessageWriter().integer(kAccepted));
}

void ActivationReply::try_again() { finish(wire::MessageWriter().integer(kTryAgain)); }

void ActivationReply::refuse(Refusal code, std::string_view reason) {
  wire::MessageWriter answer = wire::MessageWriter().integer(kRefused);
  classad::Ad why;
  why.set("Analyze", reason);
  why.set("VacateReason", reason);
  why.set("VacateReasonCode", static_cast<int>(code));
  finish(wants_reason_ ? answer.ad(why) : answer);
}

Result<> serve_deactivate_claim(CommandCall& call) {
  const auto claim = TRY(read_claim(call));
  Deactivation how = Deactivation::graceful;
  if (call.command == wire::command::kDeactivateClaimForcibly) how = Deactivation::forcible;
  if (call.command == wire::command::kDeactivateClaimJobDone) how = Deactivation::job_done;
  if (call.command == wire::command::kDeactivateClaimFinalTransfer) how = Deactivation::final_transfer;
  DeactivationReply reply(std::move(call.exchange));
  if (claim) {
    call.services.handler.deactivate_claim(*claim, how, std::move(reply));
  } else {
    reply.send(false);
  }
  return {};
}

void DeactivationReply::send(bool claim_takes_another_job) {
  classad::Ad answer;
  answer.set("Start", claim_takes_another_job);
  finish(wire::MessageWriter().ad(answer));
}

Result<> serve_claim_notice(CommandCall& call) {
  const auto claim = TRY(read_claim(call));
  if (!claim) return {};
  CommandHandler& handler = call.services.handler;
  switch (call.command) {
    case wire::command::kReleaseClaim: handler.release_claim(*claim); break;
    case wire::command::kAlive: handler.keep_claim_alive(*claim); break;
    case wire::command::kSuspendClaim: handler.suspend_claim(*claim); break;
    case wire::command::kContinueClaim: handler.continue_claim(*claim); break;
    default: handler.claim_matched(*claim);
  }
  return {};
}

Result<> serve_reconnect(CommandCall& call) {
  // Anyone with WRITE gets this far, so nothing of theirs is evaluated.
  classad::Ad request = wire::literals_of(TRY(call.payload.ad()));
  const std::string verb = request.string("Command").value_or("");
  if (verb == "CA_LOCATE_STARTER") return serve_locate(call, request);

  // This request names no claim, so only a claim's own session can carry it.
  const auto claim = call.session_claim ? call.services.sessions.live_claim(call.session_claim->secret_text())
                                        : std::nullopt;
  ReconnectReply reply(std::move(call.exchange));
  if (verb != "CA_RECONNECT_JOB") {
    reply.refuse(fmt::format("startd-agent does not support {}", printable(verb.substr(0, 64))));
  } else if (!claim) {
    reply.refuse("the claim has ended");
  } else {
    call.services.handler.reconnect_job({*claim, std::move(request)}, std::move(reply));
  }
  return {};
}

std::unique_ptr<ShadowLink> ReconnectReply::accept(const classad::Ad& starter) {
  classad::Ad extra = starter_capabilities();
  extra.update(outcome_ad({}));
  return continue_as_link(wire::MessageWriter().ad(starter, extra));
}

void ReconnectReply::refuse(std::string_view reason) {
  finish(wire::MessageWriter().ad(outcome_ad(Error{std::string(reason)})));
}

}  // namespace startd::pool
