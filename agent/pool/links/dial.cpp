#include "agent/pool/links/dial.h"

#include <algorithm>

#include "agent/pool/host_name.h"
#include "agent/pool/interfaces.h"
#include "probes/base/text.h"

namespace startd::pool {
namespace {

constexpr std::chrono::seconds kConnectTime{10};
constexpr std::chrono::seconds kGreetingTime{60};

// Certificates have full names. HTCondor asks DNS for the rest of a short one, whose answer proves nothing.
std::vector<std::string> with_own_domain(const std::string& host, const NetworkOptions& network) {
  const std::size_t dot = network.host_name.find('.');
  if (host.find_first_of(".:") != std::string::npos || dot == std::string::npos) return {host};
  return {host, host + network.host_name.substr(dot)};
}

}  // namespace

Dial::Dial(loop::EventLoop& loop, const NetworkOptions& network, const wire::Address& peer,
           std::optional<wire::ClientHandshake> handshake, Done done)
    : loop_(loop),
      network_(network),
      shared_port_id_(peer.shared_port_id),
      handshake_(std::move(handshake)),
      done_(std::move(done)) {
  const std::vector<wire::Endpoint> routes = peer.routes(network.private_network);
  if (!routes.empty())
    names_ = with_own_domain(peer.alias.empty() ? routes.front().host : peer.alias, network);
  const auto is_numeric = [](const wire::Endpoint& route) { return wire::Ip::parse(route.host).has_value(); };
  if (std::all_of(routes.begin(), routes.end(), is_numeric)) {
    timer_ = loop::Timer(loop, {}, [this, routes] { on_resolved(wire::resolve(routes)); });
    return;
  }
  lookup_ = loop::in_background(
      loop, [routes] { return wire::resolve(routes); },
      [this](auto addresses) { on_resolved(std::move(addresses)); });
}

void Dial::on_resolved(Result<std::vector<wire::IpPort>> addresses) {
  if (!addresses) return finish(addresses.error());
  addresses_ = *std::move(addresses);
  std::erase_if(addresses_,
                [&](const auto& each) { return !(each.ip.is_v4() ? network_.ipv4 : network_.ipv6); });
  std::stable_partition(addresses_.begin(), addresses_.end(),
                        [&](const auto& each) { return each.ip.is_v4() == network_.prefer_ipv4; });
  try_next();
}

void Dial::try_next() {
  if (addresses_.empty()) {
    return finish(first_problem_.value_or(fail("ENABLE_IPV4 and ENABLE_IPV6 rule out all of its addresses")));
  }
  auto socket = wire::start_connect(addresses_.front(), source_of_connections(network_));
  if (!socket) return give_up_on_address(socket.error());
  socket_ = *std::move(socket);
  connecting_ = loop::IoWatch(loop_, socket_.get(), {.writable = true}, [this](auto) { on_connected(); });
  timer_ = loop::Timer(loop_, kConnectTime, [this] {
    give_up_on_address(system_error(ETIMEDOUT, "cannot connect to " + addresses_.front().text()));
  });
}

void Dial::give_up_on_address(const Error& why) {
  connecting_ = {};
  timer_ = {};
  socket_.reset();
  if (!first_problem_) first_problem_ = why;
  addresses_.erase(addresses_.begin());
  try_next();
}

void Dial::on_connected() {
  if (auto connected = wire::finish_connect(socket_.get(), addresses_.front()); !connected) {
    return give_up_on_address(connected.error());
  }
  connecting_ = {};
  timer_ = {};
  connection_ = std::make_unique<Connection>(loop_, std::move(socket_));
  connection_->handle([this](wire::MessageReader message) { on_message(std::move(message)); },
                      [this](const Error& why) { finish(why); });
  connection_->set_deadline(kGreetingTime);
  const Result<> greeted = greet();
  if (!greeted || !handshake_) finish(greeted);
}

Result<> Dial::greet() {
  TRY(wire::send_shared_port_preamble(connection_->framer(), shared_port_id_));
  if (handshake_) {
    handshake_->expect({names_, [ip = addresses_.front().ip] { return host_name_of(ip); }});
    TRY(handshake_->start(connection_->framer()));
  }
  connection_->flush();
  return {};
}

void Dial::on_message(wire::MessageReader message) {
  const Result<bool> complete = handshake_->receive(connection_->framer(), std::move(message));
  connection_->flush();
  if (!complete) return finish(complete.error());
  if (*complete) return judge_server({.user = handshake_->server_name(), .ip = addresses_.front().ip});
  if (wire::Errand errand = handshake_->take_errand())
    lookup_ = loop::Background(loop_, std::move(errand), [this] { after_errand(); });
}

void Dial::after_errand() {
  if (!connection_) return;
  const Result<> step = handshake_->after_errand(connection_->framer());
  connection_->flush();
  if (!step) finish(step);
}

void Dial::judge_server(Principal server) {
  const Result<AccessPolicy> policy =
      AccessPolicy::parse({.client = {network_.allowed_servers, network_.denied_servers}});
  if (!policy) return finish(policy.error());
  const AccessPolicy::Decision decision = policy->decide(Level::client, server);
  if (decision == AccessPolicy::Decision::granted) return finish({});
  if (decision == AccessPolicy::Decision::denied) {
    return finish(Error{fmt::format("it is {} at {}, whom ALLOW_CLIENT or DENY_CLIENT rules out",
                                    printable(server.user), server.ip.text()),
                        EPERM});
  }
  lookup_ = loop::in_background(
      loop_,
      [server, patterns = policy->host_patterns()]() mutable {
        server.hosts = AccessPolicy::match_hosts(patterns, server);
        return server;
      },
      [this](Principal named) { judge_server(std::move(named)); });
}

void Dial::finish(const Result<>& outcome) {
  const Done done = std::exchange(done_, {});
  if (!done) return;  // the connection closed during a look-up
  if (!outcome) {
    connection_.reset();
    return done(outcome.error());
  }
  connection_->handle({}, {});
  done(Dialled{std::move(connection_), handshake_ ? handshake_->peer_version() : "",
               handshake_ ? handshake_->user() : ""});
}

}  // namespace startd::pool
