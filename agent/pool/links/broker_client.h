// Our registration with one CCB broker, which asks us to connect to peers that cannot connect to us.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "agent/pool/links/standing_link.h"

namespace startd::pool {

// With both, a broker gives us the same id again.
struct BrokerRegistration {
  bool operator==(const BrokerRegistration&) const = default;

  std::string id;
  std::string cookie;  // a secret
};

class BrokerClient {
 public:
  static constexpr std::size_t kMaxReversals = 1024;

  // `serve` gets each reversed connection, on which we are the server. A new registration shows as
  // LinkContext::status_changed.
  BrokerClient(LinkContext& context, std::string peer, wire::Address address, BrokerRegistration earlier,
               std::function<void(std::unique_ptr<Connection>)> serve);

  StandingLink& link() { return link_; }
  const BrokerRegistration& registration() const { return registration_; }
  // Whether it is known what our address should say of this broker.
  bool is_settled() const;

 private:
  void on_connected();
  Result<> on_message(wire::MessageReader message);
  void expect_heartbeat();
  void reverse(const classad::Ad& request);
  void report(classad::Ad request, const Result<>& outcome);
  void send(const classad::Ad& ad);

  LinkContext& context_;
  BrokerRegistration registration_;
  std::function<void(std::unique_ptr<Connection>)> serve_;
  bool was_lost_ = false;
  std::list<std::unique_ptr<Dial>> reversals_;
  loop::Timer heartbeat_;
  StandingLink link_;
};

}  // namespace startd::pool
