// Takes the new proxy that a shadow brings for a running job, by delegation or as a copy.
//
// Callbacks come from the loop. Destroying the renewal hangs up.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/loop/background.h"
#include "agent/pool/auth/delegation.h"
#include "agent/pool/connection.h"
#include "agent/pool/server/requests.h"

namespace startd::daemon {

class ProxyRenewal {
 public:
  // Gets the proxy's file, once, and must not destroy the renewal.
  using Received = std::function<void(Result<std::string>)>;

  ProxyRenewal(loop::EventLoop& loop, const pool::ProxyOffer& offer, std::unique_ptr<pool::Connection> shadow,
               Received received);

  // The shadow waits for this, and does nothing else meanwhile.
  void answer(bool is_installed);
  bool is_under_way() const { return static_cast<bool>(received_); }

 private:
  void on_key(Result<wire::Delegation> made);
  void on_piece(wire::MessageReader piece, std::int64_t size);
  void deliver(Result<std::string> proxy);

  std::unique_ptr<pool::Connection> shadow_;
  Received received_;
  loop::Background key_;
  std::string copy_;
};

}  // namespace startd::daemon
