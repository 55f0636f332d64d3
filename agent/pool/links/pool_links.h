// All our collectors and brokers, as the configuration names them.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/pool/links/broker_client.h"
#include "agent/pool/links/collector_client.h"
#include "agent/pool/links/direct_attach.h"
#include "agent/pool/links/token_request.h"

namespace startd::pool {

class PoolLinks {
 public:
  using Serve = std::function<void(std::unique_ptr<Connection>)>;

  // `broker_state` is from an earlier broker_state(); what cannot be read is ignored.
  PoolLinks(LinkContext& context, const Publisher& publisher, Serve serve, const std::string& broker_state);

  // A failure names the knob.
  static Result<> check(const PoolOptions& options);
  // Follows the context's options, which have passed check(). Links that stay the same are not disturbed.
  void configure();
  void retry_now();
  void ask_for_token_if_refused();

  void slot_changed(const std::string& name);
  void everything_changed(Daemon daemon);
  void withdraw(const std::function<void()>& done);

  std::vector<LinkStatus> status();
  // Our end of a connection that is open.
  std::optional<wire::Ip> route();
  // Whether the first attempts have shown what our address should be.
  bool is_settled();
  std::vector<std::string> broker_ids() const;
  std::string broker_state() const;

 private:
  template <typename Client>
  using ByPeer = std::map<std::string, std::unique_ptr<Client>>;

  void configure_collectors(Daemon daemon);
  ByPeer<CollectorClient>& collectors(Daemon daemon) { return collectors_[static_cast<std::size_t>(daemon)]; }
  // Those that matter to jobs: all but the master's.
  std::vector<StandingLink*> main_links();

  LinkContext& context_;
  const Publisher& publisher_;
  Serve serve_;
  std::map<std::string, BrokerRegistration> stored_registrations_;
  std::array<ByPeer<CollectorClient>, 2> collectors_;
  ByPeer<BrokerClient> brokers_;
  std::list<std::unique_ptr<CollectorClient>> leaving_;
  std::optional<DirectAttach> direct_attach_;
  std::optional<TokenRequest> token_request_;
};

}  // namespace startd::pool
