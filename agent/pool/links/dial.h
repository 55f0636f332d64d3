// Opens a connection: resolves names, tries each address, passes a shared port, and shakes hands.
//
// Destroying the Dial abandons it. `done` is called once, from the loop, and may destroy the Dial. It has to
// give the connection its handlers, or drop it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "agent/loop/background.h"
#include "agent/pool/auth/client_handshake.h"
#include "agent/pool/connection.h"
#include "agent/pool/options.h"
#include "agent/pool/server/access_policy.h"
#include "agent/pool/wire/socket.h"

namespace startd::pool {

struct Dialled {
  std::unique_ptr<Connection> connection;
  std::string peer_version;
  std::string user;  // whom the peer takes us for
};

class Dial {
 public:
  using Done = std::function<void(Result<Dialled>)>;

  Dial(loop::EventLoop& loop, const NetworkOptions& network, const wire::Address& peer,
       std::optional<wire::ClientHandshake> handshake, Done done);
  Dial(const Dial&) = delete;
  Dial& operator=(const Dial&) = delete;

 private:
  void on_resolved(Result<std::vector<wire::IpPort>> addresses);
  void try_next();
  void give_up_on_address(const Error& why);
  void on_connected();
  Result<> greet();
  void on_message(wire::MessageReader message);
  void after_errand();
  // Goes on to finish() if ALLOW_CLIENT and DENY_CLIENT let us talk to this server.
  void judge_server(Principal server);
  void finish(const Result<>& outcome);

  loop::EventLoop& loop_;
  NetworkOptions network_;
  std::string shared_port_id_;
  std::vector<std::string> names_;  // by which we know the peer
  std::optional<wire::ClientHandshake> handshake_;
  Done done_;
  std::vector<wire::IpPort> addresses_;  // those still to try
  std::optional<Error> first_problem_;
  Fd socket_;
  std::unique_ptr<Connection> connection_;
  loop::Background lookup_;
  loop::IoWatch connecting_;
  loop::Timer timer_;
};

}  // namespace startd::pool
