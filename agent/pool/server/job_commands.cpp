// Decodes what the owner of a job asks through the schedd or with its leave, and encodes the replies.
#include "agent/pool/auth/delegation.h"
#include "agent/pool/server/command_table.h"
#include "agent/pool/server/exchange.h"
#include "agent/pool/wire/commands.h"
#include "probes/base/text.h"
#include "probes/base/version.h"
#include "slots/classad/ad_text.h"

namespace startd::pool {
namespace {

constexpr std::size_t kMaxCoalescedClaims = 4096;

classad::Ad refusal_of_owner(const Error& why) {
  classad::Ad answer;
  answer.set("Result", false);
  answer.set("ErrorString", why.message);
  answer.set("Retry", why.code == EAGAIN);
  return answer;
}

// The claim ids are parted by ", ", which none of them holds.
Result<std::vector<wire::ClaimId>> listed_claims(const CommandCall& call, std::string_view list) {
  std::vector<wire::ClaimId> claims;
  for (const std::string& text : split(list, " ")) {
    const std::optional<wire::ClaimId> claim =
        call.services.sessions.live_claim(std::string_view(text).substr(0, text.find_last_not_of(',') + 1));
    if (!claim) return fail("one of the claims has ended");
    if (claims.size() == kMaxCoalescedClaims) return fail("it names over {} claims", kMaxCoalescedClaims);
    claims.push_back(*claim);
  }
  if (claims.empty()) return fail("it names no claim");
  return claims;
}

}  // namespace

Result<> serve_owner_session(CommandCall& call) {
  const std::string id = TRY(call.payload.ad()).string("ClaimId").value_or("");
  const std::optional<wire::ClaimId> claim = call.services.sessions.live_claim(id);
  const Result<std::string> run =
      claim ? call.services.handler.current_run(*claim) : fail("the claim has ended");
  classad::Ad answer;
  if (run) {
    answer.set("Result", true);
    answer.set("ClaimId", owner_ticket(*claim, *run).secret_text());
    answer.set("StarterIpAddr", call.services.publisher.address(Daemon::startd));
    answer.set("CondorVersion", condor_version());
  }
  call.answer.ad(run ? answer : refusal_of_owner(run.error()));
  return {};
}

Result<> serve_visit(CommandCall& call) {
  if (!call.session_claim || call.session_run.empty()) return fail("it is not from the owner of a job");
  VisitRequest request{
      call.command == wire::command::kStartSshd ? VisitRequest::Purpose::ssh : VisitRequest::Purpose::tail,
      *call.session_claim, call.session_run, TRY(call.payload.ad())};
  call.services.handler.visit_job(std::move(request), VisitReply(std::move(call.exchange)));
  return {};
}

std::unique_ptr<Connection> PendingReply::continue_as_connection(const wire::MessageWriter& answer) {
  const auto exchange = std::exchange(exchange_, {}).lock();
  return exchange ? exchange->hand_over(answer) : nullptr;
}

std::unique_ptr<Connection> VisitReply::accept(classad::Ad answer) {
  answer.set("Result", true);
  // Line by line, since ad() would take the line breaks out of the keys.
  wire::MessageWriter message = wire::MessageWriter().integer(static_cast<std::int64_t>(answer.size()));
  for (const auto& [name, value] : answer) message.string(classad::to_wire_line(name, value));
  return continue_as_connection(message.string("").string(""));
}

void VisitReply::refuse(const Error& why) { finish(wire::MessageWriter().ad(refusal_of_owner(why))); }

Result<> serve_proxy(CommandCall& call) {
  if (!call.session_claim) return fail("it is not from a job's shadow");
  ProxyOffer offer{*call.session_claim};
  if (call.command == wire::command::kUpdateGsiCred) {
    offer.copy_bytes = TRY(call.payload.integer());
    // That is also what a shadow sends for a file that it cannot read.
    if (*offer.copy_bytes <= 0 || *offer.copy_bytes > wire::kMaxProxyBytes)
      return fail("the proxy has {} bytes", *offer.copy_bytes);
  }
  call.services.handler.renew_proxy(offer, ProxyReply(std::move(call.exchange)));
  return {};
}

std::unique_ptr<Connection> ProxyReply::accept() { return continue_as_connection(wire::MessageWriter()); }

Result<> serve_coalesce(CommandCall& call) {
  Result<std::vector<wire::ClaimId>> claims =
      listed_claims(call, TRY(call.payload.ad()).string("ClaimIdList").value_or(""));
  classad::Ad job = TRY(call.payload.job_ad());
  CoalesceReply reply(std::move(call.exchange));
  if (claims) {
    call.services.handler.coalesce({*std::move(claims), std::move(job), call.peer}, std::move(reply));
  } else {
    reply.refuse(claims.error());
  }
  return {};
}

void CoalesceReply::accept(const ClaimedSlot& slot) {
  classad::Ad answer;
  answer.set("Result", "Success");
  answer.set("ClaimId", slot.claim.secret_text());
  finish(wire::MessageWriter().ad(answer).ad(slot.ad, contact_ad()));
}

void CoalesceReply::refuse(const Error& why) {
  classad::Ad answer;
  answer.set("Result", why.code == EAGAIN ? "InvalidState" : "Failure");
  answer.set("ErrorString", why.message);
  finish(wire::MessageWriter().ad(answer).ad({}));
}

}  // namespace startd::pool
