#include "agent/pool/links/schedd_call.h"

#include <algorithm>

#include "agent/pool/links/dial.h"
#include "agent/pool/wire/commands.h"

namespace startd::pool {

class ScheddCall::State {
 public:
  // Gets the schedd's answer, which is empty for a command that has none.
  using Done = std::function<void(Result<wire::MessageReader>)>;

  State(loop::EventLoop& loop, const NetworkOptions& network, std::string_view schedd, int command,
        const wire::ClaimId& claim, wire::MessageWriter request, Done done)
      : command_(command), request_(std::move(request)), done_(std::move(done)) {
    const auto address = wire::Address::parse(schedd);
    if (!address) {
      refusal_ = loop::Timer(loop, {}, [this, why = address.error()] { finish(why); });
      return;
    }
    dial_ = std::make_unique<Dial>(loop, network, *address, wire::ClientHandshake(command, claim.session()),
                                   [this](Result<Dialled> dialled) { on_dialled(std::move(dialled)); });
  }

 private:
  static constexpr std::chrono::seconds kAnswerTime{60};

  void on_dialled(Result<Dialled> dialled) {
    if (!dialled) return finish(dialled.error());
    connection_ = std::move(dialled->connection);
    connection_->handle([this](wire::MessageReader answer) { finish(std::move(answer)); },
                        [this](const Error& why) { finish(why); });
    connection_->set_deadline(kAnswerTime);
    connection_->send(request_);
    if (command_ == wire::command::kReleaseClaim)
      connection_->when_sent([this] { finish(wire::MessageReader("")); });
  }

  void finish(Result<wire::MessageReader> answer) {
    dial_.reset();
    connection_.reset();
    std::exchange(done_, {})(std::move(answer));
  }

  int command_;
  wire::MessageWriter request_;
  Done done_;
  loop::Timer refusal_;
  std::unique_ptr<Dial> dial_;
  std::unique_ptr<Connection> connection_;
};

ScheddCall ScheddCall::alive(loop::EventLoop& loop, const NetworkOptions& network,
                             std::string_view schedd_address, const wire::ClaimId& claim,
                             std::function<void(Result<AliveAnswer>)> done) {
  auto on_answer = [report = std::move(done)](Result<wire::MessageReader> answer) {
    if (!report) return;
    const Result<std::int64_t> interval = answer ? answer->integer() : answer.error();
    if (!interval) return report(interval.error());
    report(
        AliveAnswer{*interval >= 0, std::chrono::seconds(std::clamp<std::int64_t>(*interval, 0, INT32_MAX))});
  };
  return ScheddCall(std::make_shared<State>(loop, network, schedd_address, wire::command::kAlive, claim,
                                            wire::MessageWriter().string(claim.secret_text()),
                                            std::move(on_answer)));
}

ScheddCall ScheddCall::job_is_running(loop::EventLoop& loop, const NetworkOptions& network,
                                      std::string_view schedd_address, const wire::ClaimId& claim,
                                      const classad::Ad& job, std::function<void(Result<bool>)> done) {
  classad::Ad query;
  query.set("Projection", "JobStatus");
  // Running, transferring output, suspended.
  (void)query.set_parsed(
      "Requirements", fmt::format("ClusterId == {} && ProcId == {} && member(JobStatus, {{2, 6, 7}})",
                                  job.integer("ClusterId").value_or(0), job.integer("ProcId").value_or(0)));
  // The first ad is the job's, or else the summary that ends every answer.
  auto on_answer = [report = std::move(done)](Result<wire::MessageReader> answer) {
    const Result<classad::Ad> first = answer ? answer->ad() : answer.error();
    if (!first) return report(first.error());
    if (first->integer("ErrorCode").value_or(0) != 0) return report(fail("the schedd refused the query"));
    report(first->contains("JobStatus"));
  };
  return ScheddCall(std::make_shared<State>(loop, network, schedd_address, wire::command::kQueryJobAds, claim,
                                            wire::MessageWriter().ad(query), std::move(on_answer)));
}

ScheddCall ScheddCall::release(loop::EventLoop& loop, const NetworkOptions& network,
                               std::string_view schedd_address, const wire::ClaimId& claim,
                               std::function<void(Result<>)> done) {
  auto on_answer = [report = std::move(done)](const Result<wire::MessageReader>& sent) {
    if (report) report(sent ? Result<>() : sent.error());
  };
  return ScheddCall(std::make_shared<State>(loop, network, schedd_address, wire::command::kReleaseClaim,
                                            claim, wire::MessageWriter().string(claim.secret_text()),
                                            std::move(on_answer)));
}

ScheddCall ScheddCall::kerberos_credential(loop::EventLoop& loop, const NetworkOptions& network,
                                           std::string_view shadow_address, const wire::ClaimId& claim,
                                           std::string_view user, std::string_view domain,
                                           std::function<void(Result<std::string>)> done) {
  constexpr int kKerberosMode = 0x20;
  const auto read = [](Result<wire::MessageReader> answer) -> Result<std::string> {
    wire::MessageReader values = TRY(std::move(answer));
    return std::string(TRY(values.bytes(std::max<std::int64_t>(TRY(values.integer()), 0))));
  };
  return ScheddCall(
      std::make_shared<State>(loop, network, shadow_address, wire::command::kCreddGetCred, claim,
                              wire::MessageWriter().string(user).string(domain).integer(kKerberosMode),
                              [read, report = std::move(done)](Result<wire::MessageReader> answer) {
                                report(read(std::move(answer)));
                              }));
}

}  // namespace startd::pool
