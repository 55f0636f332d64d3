// Serves the connections that peers open, and bounds what strangers can cost us.
//
// A connection is a stranger's until it has proved a claim, a capability or more than WRITE access. When
// there are too many, the oldest makes room, so idle ones never keep a new one out.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>

#include "agent/pool/connection.h"
#include "agent/pool/server/authorizer.h"
#include "agent/pool/server/command_table.h"
#include "agent/pool/server/query_queue.h"

namespace startd::pool {

class CommandServer {
 public:
  // Of a stranger's request, and of the first packet of anyone's.
  static constexpr std::size_t kMaxUnprovedBytes = std::size_t{128} << 10;
  static constexpr std::size_t kMaxSlowReaders = 16;

  CommandServer(loop::EventLoop& loop, Services services, Authorizer& authorizer, const ServerLimits& limits);
  ~CommandServer();
  CommandServer(const CommandServer&) = delete;
  CommandServer& operator=(const CommandServer&) = delete;

  void serve(std::unique_ptr<Connection> connection);
  // False if there is no stranger to close.
  bool close_oldest_stranger();

  // The rest is for exchanges.
  Services& services() { return services_; }
  Authorizer& authorizer() { return authorizer_; }
  QueryQueue& queries() { return queries_; }
  const ServerLimits& limits() const { return limits_; }
  void trust(std::uint64_t id) { strangers_.erase(id); }
  // It has an answer in memory that its peer has yet to read.
  void note_slow_reader(std::uint64_t id);
  // Logs a few a minute, and counts the rest.
  void note_refusal(const std::string& line);
  void forget(std::uint64_t id);

 private:
  loop::EventLoop& loop_;
  Services services_;
  Authorizer& authorizer_;
  ServerLimits limits_;
  QueryQueue queries_;
  std::uint64_t last_id_ = 0;
  std::set<std::uint64_t> strangers_;
  std::set<std::uint64_t> slow_readers_;
  std::map<std::uint64_t, std::shared_ptr<Exchange>> exchanges_;
  int recent_refusals_ = 0;
  loop::Timer refusals_over_;
};

}  // namespace startd::pool
