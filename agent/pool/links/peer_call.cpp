#include "agent/pool/links/peer_call.h"

#include <ctime>
#include <utility>

namespace startd::pool {
namespace {

constexpr std::chrono::seconds kPeerAnswerTime{30};

}  // namespace

PeerCall::PeerCall(LinkContext& context, const std::string& peer, int command, wire::ClientMethods methods,
                   Request request, Done done)
    : request_(std::move(request)), done_(std::move(done)) {
  const Result<wire::Address> address = wire::Address::parse(peer, context.options.collector_port);
  if (!address) {
    refusal_ = loop::Timer(context.loop, {}, [this, why = address.error()] { finish(why); });
    return;
  }
  dial_ = std::make_unique<Dial>(
      context.loop, context.options.network, *address,
      wire::ClientHandshake(command, context.keyring, std::time(nullptr), std::move(methods)),
      [this](Result<Dialled> dialled) { on_dialled(std::move(dialled)); });
}

void PeerCall::on_dialled(Result<Dialled> dialled) {
  if (!dialled) return finish(dialled.error());
  connection_ = std::move(dialled->connection);
  connection_->handle([this](wire::MessageReader answer) { finish(std::move(answer)); },
                      [this](const Error& why) { finish(why); });
  connection_->set_deadline(kPeerAnswerTime);
  connection_->send(request_());
}

void PeerCall::finish(Result<wire::MessageReader> answer) {
  dial_.reset();
  connection_.reset();
  std::exchange(done_, {})(std::move(answer));
}

}  // namespace startd::pool
