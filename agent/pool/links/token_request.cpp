#include "agent/pool/links/token_request.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/wire/commands.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/text.h"

namespace startd::pool {
namespace {

constexpr std::chrono::seconds kApprovalPause{5};
constexpr std::chrono::seconds kPauseAfterRequest{60};
constexpr std::size_t kMaxRequestIdDigits = 20;

}  // namespace

TokenRequest::TokenRequest(LinkContext& context, std::string collector)
    : context_(context),
      collector_(std::move(collector)),
      client_id_(fmt::format("STARTD-{}-{}", context.options.network.host_name,
                             wire::to_hex(wire::random_bytes(8)))),
      timer_(context.loop, {}, [this] { ask(); }) {}

void TokenRequest::ask() {
  classad::Ad request;
  request.set("ClientId", client_id_);
  if (request_id_.empty()) {
    request.set("User", "condor@" + context_.options.security.trust_domain);
    request.set("LimitAuthorization", "ADVERTISE_STARTD,ADVERTISE_MASTER");
  } else {
    request.set("RequestId", request_id_);
  }
  wire::ClientMethods methods = client_methods(context_.options.security);
  methods.only_ssl = true;
  call_ = std::make_unique<PeerCall>(
      context_, collector_,
      request_id_.empty() ? wire::command::kDcStartTokenRequest : wire::command::kDcFinishTokenRequest,
      std::move(methods), [request] { return wire::MessageWriter().ad(request); },
      [this](Result<wire::MessageReader> message) {
        call_.reset();
        const Result<> taken = take_answer(std::move(message));
        if (taken) return;
        timer_.restart(kPauseAfterRequest);
        if (std::exchange(last_problem_, taken.error().message) != taken.error().message)
          log::warning("cannot get a token from the collector {}: {}. Retrying", collector_, last_problem_);
      });
}

Result<> TokenRequest::take_answer(Result<wire::MessageReader> message) {
  if (!message) return message.error();
  const classad::Ad answer = TRY(wire::read_handshake_ad(*message));
  if (const std::optional<std::string> why = answer.string("ErrorString")) {
    request_id_.clear();
    return Error{printable(*why)};
  }
  const std::string token = answer.string("Token").value_or("");
  if (token.empty()) {
    if (request_id_.empty()) {
      // An administrator will paste it into a shell.
      const std::string id = answer.string("RequestId").value_or("");
      if (id.empty() || id.size() > kMaxRequestIdDigits || !std::ranges::all_of(id, is_digit))
        return fail("its answer has neither a token nor a request's number");
      request_id_ = id;
      log::info(
          "asked the collector {} for a token. To grant it, run `condor_token_request_approve -reqid {}` "
          "there",
          collector_, request_id_);
    }
    timer_.restart(kApprovalPause);
    return {};
  }
  request_id_.clear();
  const wire::Token granted = TRY(in_context("what it sent is no token", wire::parse_token_line(token, "")));
  const std::shared_ptr<const Fd> file = context_.token_file;
  if (!file || ftruncate(file->get(), 0) != 0) return fail("there is no file to keep it in");
  TRY(write_all(file->get(),
                fmt::format("{}.{}\n", granted.body.text, wire::to_base64_url(granted.signature))));
  log::info("the collector {} has granted a token", collector_);
  // Should that one be refused too.
  timer_.restart(kPauseAfterRequest);
  context_.credentials_wanted();
  return {};
}

}  // namespace startd::pool
