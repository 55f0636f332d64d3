#include "agent/pool/links/schedd_call.h"

#include <algorithm>

#include "agent/pool/links/dial.h"
#include "agent/pool/wire/commands.h"

namespace startd::pool {

class ScheddCall::State {
 public:
  // Gets the schedd's answer, or zero for a command that has none.
  using Done = std::function<void(Result<std::int64_t>)>;

  State(loop::EventLoop& loop, const NetworkOptions& network, std::string_view schedd, int command,
        const wire::ClaimId& claim, Done done)
      : command_(command), claim_(claim), done_(std::move(done)) {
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
    connection_->handle([this](wire::MessageReader answer) { finish(answer.integer()); },
                        [this](const Error& why) { finish(why); });
    connection_->set_deadline(kAnswerTime);
    connection_->send(wire::MessageWriter().string(claim_.secret_text()));
    if (command_ == wire::command::kReleaseClaim) connection_->when_sent([this] { finish(0); });
  }

  void finish(Result<std::int64_t> answer) {
    dial_.reset();
    connection_.reset();
    std::exchange(done_, {})(std::move(answer));
  }

  int command_;
  wire::ClaimId claim_;
  Done done_;
  loop::Timer refusal_;
  std::unique_ptr<Dial> dial_;
  std::unique_ptr<Connection> connection_;
};

ScheddCall ScheddCall::alive(loop::EventLoop& loop, const NetworkOptions& network,
                             std::string_view schedd_address, const wire::ClaimId& claim,
                             std::function<void(Result<AliveAnswer>)> done) {
  auto on_answer = [report = std::move(done)](const Result<std::int64_t>& interval) {
    if (!report) return;
    if (!interval) return report(interval.error());
    report(
        AliveAnswer{*interval >= 0, std::chrono::seconds(std::clamp<std::int64_t>(*interval, 0, INT32_MAX))});
  };
  return ScheddCall(std::make_shared<State>(loop, network, schedd_address, wire::command::kAlive, claim,
                                            std::move(on_answer)));
}

ScheddCall ScheddCall::release(loop::EventLoop& loop, const NetworkOptions& network,
                               std::string_view schedd_address, const wire::ClaimId& claim,
                               std::function<void(Result<>)> done) {
  auto on_answer = [report = std::move(done)](const Result<std::int64_t>& sent) {
    if (report) report(sent ? Result<>() : sent.error());
  };
  return ScheddCall(std::make_shared<State>(loop, network, schedd_address, wire::command::kReleaseClaim,
                                            claim, std::move(on_answer)));
}

}  // namespace startd::pool
