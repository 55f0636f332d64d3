#include "agent/pool/server/command_server.h"

#include <sys/resource.h>

#include <algorithm>

#include "agent/pool/server/exchange.h"
#include "probes/base/log.h"

namespace startd::pool {
namespace {

constexpr int kLoggedRefusalsPerMinute = 20;

}  // namespace

CommandServer::CommandServer(loop::EventLoop& loop, Services services, Authorizer& authorizer,
                             const ServerLimits& limits)
    : loop_(loop),
      services_(services),
      authorizer_(authorizer),
      limits_(limits),
      queries_(loop, limits.query_time) {
  // Jobs need descriptors too.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    limits_.strangers = std::min<std::size_t>(limits_.strangers, files.rlim_cur / 4);
  }
}

CommandServer::~CommandServer() = default;

void CommandServer::serve(std::unique_ptr<Connection> connection) {
  if (strangers_.size() >= limits_.strangers) close_oldest_stranger();
  const std::uint64_t id = ++last_id_;
  strangers_.insert(id);
  exchanges_.emplace(id, std::make_shared<Exchange>(*this, id, std::move(connection)));
}

bool CommandServer::close_oldest_stranger() {
  if (strangers_.empty()) return false;
  forget(*strangers_.begin());
  return true;
}

void CommandServer::note_slow_reader(std::uint64_t id) {
  if (!strangers_.contains(id)) return;
  if (slow_readers_.size() >= kMaxSlowReaders) forget(*slow_readers_.begin());
  slow_readers_.insert(id);
}

void CommandServer::note_refusal(const std::string& line) {
  if (++recent_refusals_ <= kLoggedRefusalsPerMinute) log::warning("{}", line);
  if (recent_refusals_ > 1) return;
  refusals_over_ = loop::Timer(loop_, std::chrono::minutes(1), [this] {
    const int unlogged = std::exchange(recent_refusals_, 0) - kLoggedRefusalsPerMinute;
    if (unlogged > 0) log::warning("refused {} more requests in the last minute", unlogged);
  });
}

void CommandServer::forget(std::uint64_t id) {
  strangers_.erase(id);
  slow_readers_.erase(id);
  exchanges_.erase(id);
}

}  // namespace startd::pool
