#include "agent/pool/links/broker_client.h"

#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/wire/commands.h"
#include "probes/base/log.h"

namespace startd::pool {
namespace {

constexpr std::chrono::seconds kBrokerAnswerTime{120};
constexpr std::size_t kMaxBrokerBacklogBytes = std::size_t{1} << 20;

}  // namespace

BrokerClient::BrokerClient(LinkContext& context, std::string peer, wire::Address address,
                           BrokerRegistration earlier, std::function<void(std::unique_ptr<Connection>)> serve)
    : context_(context),
      registration_(std::move(earlier)),
      serve_(std::move(serve)),
      link_(context, std::move(peer), std::move(address), LinkStatus::Role::broker,
            {.opening_command = [] { return wire::command::kCcbRegister; },
             .connected = [this] { on_connected(); },
             .message =
                 [this](wire::MessageReader message) {
                   if (const auto handled = on_message(std::move(message)); !handled)
                     link_.drop(handled.error());
                 },
             .lost = [this] { was_lost_ = true; }}) {}

bool BrokerClient::is_settled() const {
  const LinkStatus::State state = link_.status().state;
  return !registration_.id.empty() || was_lost_ ||
         (state != LinkStatus::State::connecting && state != LinkStatus::State::connected);
}

void BrokerClient::on_connected() {
  classad::Ad request;
  request.set("Command", wire::command::kCcbRegister);
  request.set("Name", "STARTD " + context_.options.network.host_name);
  if (!registration_.id.empty()) {
    request.set("CCBID", registration_.id);
    request.set("ClaimId", registration_.cookie);
  }
  link_.connection()->set_deadline(kBrokerAnswerTime);
  send(request);
}

Result<> BrokerClient::on_message(wire::MessageReader message) {
  const classad::Ad ad = TRY(wire::read_handshake_ad(message));
  expect_heartbeat();
  const std::int64_t command = ad.integer("Command").value_or(wire::command::kCcbRegister);
  if (command == wire::command::kCcbRequest) reverse(ad);
  if (command != wire::command::kCcbRegister) return {};

  BrokerRegistration granted{ad.string("CCBID").value_or(""), ad.string("ClaimId").value_or("")};
  if (granted.id.empty() || granted.id.size() > wire::kMaxAddressBytes / 4) return fail("it gave us no id");
  registration_ = std::move(granted);
  context_.status_changed();
  return {};
}

// After a silence we ask for an echo, which also keeps a NAT's entry for the connection alive.
void BrokerClient::expect_heartbeat() {
  link_.connection()->clear_deadline();
  heartbeat_ = {};
  if (context_.options.broker_heartbeat <= std::chrono::seconds(0)) return;
  heartbeat_ = loop::Timer(context_.loop, context_.options.broker_heartbeat, [this] {
    if (!link_.connection()) return;
    classad::Ad beat;
    beat.set("Command", wire::command::kAlive);
    link_.connection()->set_deadline(kBrokerAnswerTime);
    send(beat);
  });
}

void BrokerClient::reverse(const classad::Ad& request) {
  classad::Ad ticket;
  for (const char* name : {"ClaimId", "RequestID", "MyAddress"})
    ticket.set(name, request.string(name).value_or(""));
  const auto peer = wire::Address::parse(*ticket.string("MyAddress"));
  if (!peer) return report(ticket, peer.error());
  if (reversals_.size() >= kMaxReversals) return report(ticket, fail("too many requests are under way"));

  const auto place = reversals_.emplace(reversals_.end());
  *place = std::make_unique<Dial>(
      context_.loop, context_.options.network, *peer, std::nullopt,
      [this, place, ticket](Result<Dialled> dialled) {
        reversals_.erase(place);
        if (!dialled) return report(ticket, dialled.error());
        Connection& connection = *dialled->connection;
        connection.send(connection.framer().writer().integer(wire::command::kCcbReverseConnect).ad(ticket));
        connection.framer().restart_hashes();
        serve_(std::move(dialled->connection));
        report(ticket, {});
      });
}

void BrokerClient::report(classad::Ad request, const Result<>& outcome) {
  request.set("Result", static_cast<bool>(outcome));
  if (!outcome) {
    request.set("ErrorString", outcome.error().message);
    log::debug("CCB broker {}: cannot reach its client: {}", link_.status().peer, outcome.error().message);
  }
  send(request);
}

void BrokerClient::send(const classad::Ad& ad) {
  Connection* const connection = link_.connection();
  if (!connection) return;
  connection->send(wire::MessageWriter().ad(ad));
  if (connection->unsent_bytes() > kMaxBrokerBacklogBytes) link_.drop(fail("it does not read what we send"));
}

}  // namespace startd::pool
