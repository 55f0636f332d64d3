// One incoming connection, from its handshake through authorization to its command's reply.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "agent/pool/connection.h"
#include "agent/pool/server/authorizer.h"
#include "agent/pool/server/command_table.h"

namespace startd::pool {

class CommandServer;

class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(CommandServer& server, std::uint64_t id, std::unique_ptr<Connection> connection);

  // For an answer of several messages: all but the last.
  void send(const wire::MessageWriter& part);
  // Sends the answer, if it is not empty, and closes.
  void finish(const wire::MessageWriter& answer);
  // Logs why, and closes.
  void refuse(const Error& why) { settle(why); }
  // Sends the answer and gives the connection away. Null if the exchange has ended.
  std::unique_ptr<Connection> hand_over(const wire::MessageWriter& answer);
  const Publisher& publisher() const;

 private:
  enum class Stage { handshake, payload, answering };

  void on_message(wire::MessageReader message);
  void on_closed(const Error& why);
  Result<> shake_hands(wire::MessageReader message);
  Result<> follow(wire::ServerHandshake::Step step);
  void after_errand();
  Result<> resume(const std::string& session_id);
  Result<> refuse_session(bool is_known, Error why);
  void authorize(Level level, Principal principal, std::optional<uid_t> uid);
  Result<> on_ruling(Level level, Authorizer::Ruling ruling);
  Result<> conclude_negotiation(bool granted);
  Result<> run(wire::MessageReader payload);
  // Whether the peer only wants to know if it would be let in.
  bool only_asks() const;
  wire::IpPort own_end() const;
  std::string requester() const;
  // Ends the exchange if the step failed.
  void settle(const Result<>& step);
  void end();

  CommandServer& server_;
  std::uint64_t id_;
  std::unique_ptr<Connection> connection_;
  Stage stage_ = Stage::handshake;
  wire::ServerHandshake handshake_;
  const CommandSpec* command_ = nullptr;
  std::optional<Session> session_;  // if resumed
  Principal principal_;
  loop::Background lookup_;
};

}  // namespace startd::pool
