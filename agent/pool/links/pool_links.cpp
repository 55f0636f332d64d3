#include "agent/pool/links/pool_links.h"

#include <algorithm>

#include "probes/base/fields.h"

namespace startd::pool {
namespace {

constexpr std::int64_t kBrokerStateVersion = 1;

bool is_listed(const std::vector<std::string>& peers, const std::string& peer) {
  return std::find(peers.begin(), peers.end(), peer) != peers.end();
}

}  // namespace

PoolLinks::PoolLinks(LinkContext& context, const Publisher& publisher, Serve serve,
                     const std::string& broker_state)
    : context_(context), publisher_(publisher), serve_(std::move(serve)) {
  const Fields state = Fields::decode(broker_state).value_or({});
  if (state.integer("version") != kBrokerStateVersion) return;
  for (const std::string& encoded : state.list("broker")) {
    const Fields broker = Fields::decode(encoded).value_or({});
    stored_registrations_[broker.text("peer")] = {broker.text("id"), broker.text("cookie")};
  }
}

std::string PoolLinks::broker_state() const {
  if (broker_ids().empty()) return "";
  Fields state;
  state.add_integer("version", kBrokerStateVersion);
  for (const auto& [peer, broker] : brokers_) {
    const auto& [id, cookie] = broker->registration();
    state.add("broker", Fields().add("peer", peer).add("id", id).add("cookie", cookie).encode());
  }
  return state.encode();
}

Result<> PoolLinks::check(const PoolOptions& options) {
  for (const auto& peer : options.collectors) TRY(in_context("COLLECTOR_HOST", wire::Address::parse(peer)));
  for (const auto& peer : options.brokers) TRY(in_context("CCB_ADDRESS", wire::Address::parse(peer)));
  TRY(AccessPolicy::parse({.client = {options.network.allowed_servers, options.network.denied_servers}}));
  return {};
}

void PoolLinks::configure() {
  direct_attach_.reset();
  configure_collectors(Daemon::startd);
  configure_collectors(Daemon::master);
  const PoolOptions& options = context_.options;
  std::erase_if(brokers_, [&](const auto& entry) { return !is_listed(options.brokers, entry.first); });
  for (const std::string& peer : options.brokers) {
    if (brokers_.contains(peer)) continue;
    brokers_[peer] =
        std::make_unique<BrokerClient>(context_, peer, *wire::Address::parse(peer, options.collector_port),
                                       stored_registrations_[peer], serve_);
  }
}

void PoolLinks::configure_collectors(Daemon daemon) {
  const PoolOptions& options = context_.options;
  ByPeer<CollectorClient>& clients = collectors(daemon);
  for (auto& [peer, client] : clients) {
    if (is_listed(options.collectors, peer)) continue;
    const auto place = leaving_.insert(leaving_.end(), std::move(client));
    (*place)->withdraw([this, place] { leaving_.erase(place); });
  }
  std::erase_if(clients, [](const auto& entry) { return !entry.second; });
  for (const std::string& peer : options.collectors) {
    if (clients.contains(peer)) continue;
    clients[peer] = std::make_unique<CollectorClient>(
        context_, peer, *wire::Address::parse(peer, options.collector_port), daemon, publisher_);
  }
}

std::vector<StandingLink*> PoolLinks::main_links() {
  std::vector<StandingLink*> links;
  for (const auto& [peer, client] : collectors(Daemon::startd)) links.push_back(&client->link());
  for (const auto& [peer, broker] : brokers_) links.push_back(&broker->link());
  return links;
}

void PoolLinks::retry_now() {
  for (StandingLink* link : main_links()) link->retry_now();
  for (const auto& [peer, client] : collectors(Daemon::master)) client->link().retry_now();
}

void PoolLinks::ask_for_token_if_refused() {
  for (const auto& [peer, client] : collectors(Daemon::startd)) {
    if (client->link().status().state != LinkStatus::State::unauthenticated) continue;
    if (!token_request_ && context_.token_file && context_.keyring->certificates.client)
      token_request_.emplace(context_, peer);
    return;
  }
  token_request_.reset();
}

void PoolLinks::slot_changed(const std::string& name) {
  for (const auto& [peer, client] : collectors(Daemon::startd)) client->slot_changed(name);
}

void PoolLinks::everything_changed(Daemon daemon) {
  // Only now are there ads to offer.
  if (!direct_attach_ && !context_.options.direct_attach.schedd.empty())
    direct_attach_.emplace(context_, publisher_);
  for (const auto& [peer, client] : collectors(daemon)) client->everything_changed();
}

void PoolLinks::withdraw(const std::function<void()>& done) {
  direct_attach_.reset();
  auto waiting = std::make_shared<std::size_t>(collectors_[0].size() + collectors_[1].size());
  if (*waiting == 0) return done();
  for (const auto& clients : collectors_) {
    for (const auto& [peer, client] : clients) {
      client->withdraw([waiting, done] {
        if (--*waiting == 0) done();
      });
    }
  }
}

std::vector<LinkStatus> PoolLinks::status() {
  std::vector<LinkStatus> all;
  for (const StandingLink* link : main_links()) {
    LinkStatus& status = all.emplace_back(link->status());
    if (status.role == LinkStatus::Role::collector && status.state == LinkStatus::State::connected &&
        collectors(Daemon::master).at(status.peer)->link().status().state == LinkStatus::State::denied) {
      status.message += "; without ADVERTISE_MASTER, so condor_off and condor_restart cannot find this node";
    }
  }
  return all;
}

std::optional<wire::Ip> PoolLinks::route() {
  for (const StandingLink* link : main_links()) {
    const auto end = link->connection() ? wire::local_end(link->connection()->fd()) : std::nullopt;
    if (end) return end->ip;
  }
  return std::nullopt;
}

bool PoolLinks::is_settled() {
  const std::vector<StandingLink*> links = main_links();
  const auto has_tried = [](const auto* link) {
    return link->status().state != LinkStatus::State::connecting;
  };
  return (links.empty() || std::any_of(links.begin(), links.end(), has_tried)) &&
         std::all_of(brokers_.begin(), brokers_.end(),
                     [](const auto& entry) { return entry.second->is_settled(); });
}

std::vector<std::string> PoolLinks::broker_ids() const {
  std::vector<std::string> ids;
  for (const auto& [peer, broker] : brokers_) {
    if (!broker->registration().id.empty()) ids.push_back(broker->registration().id);
  }
  return ids;
}

}  // namespace startd::pool
