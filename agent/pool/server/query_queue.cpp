#include "agent/pool/server/query_queue.h"

#include <algorithm>
#include <ctime>

#include "agent/pool/server/exchange.h"

namespace startd::pool {
namespace {

constexpr std::chrono::milliseconds kQueryTurn{2};
constexpr int kRestPerWork = 3;
constexpr loop::Duration kLongestRest = std::chrono::seconds(1);
// Only these hold a parsed request and part of an answer. The others wait in line.
constexpr std::size_t kMaxQueriesUnderWay = 4;

std::chrono::nanoseconds cpu_time() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

QueryQueue::QueryQueue(loop::EventLoop& loop, std::chrono::milliseconds allowance)
    : allowance_(allowance), next_turn_(loop, {}, [this] { take_turn(); }) {}

Result<> QueryQueue::add(std::weak_ptr<Exchange> exchange, Step step, int weight) {
  forget_abandoned();
  if (queries_.size() >= kMaxWaiting) return fail("{} queries are waiting already", kMaxWaiting);
  queries_.push_back({std::move(exchange), std::move(step), weight * allowance_});
  if (!next_turn_.pending()) next_turn_.restart({});
  return {};
}

bool QueryQueue::admit_long_answer(std::weak_ptr<Exchange> exchange) {
  std::erase_if(long_answers_, [](const std::weak_ptr<Exchange>& other) { return other.expired(); });
  if (long_answers_.size() >= kMaxLongAnswers) return false;
  long_answers_.push_back(std::move(exchange));
  return true;
}

void QueryQueue::forget_abandoned() {
  std::erase_if(queries_, [](const Query& query) { return query.exchange.expired(); });
}

void QueryQueue::take_turn() {
  forget_abandoned();
  if (queries_.empty()) return;
  // Not CPU time: on a busy node a turn holds the loop for longer than it computes.
  const auto start = loop::Clock::now();
  if (work_on(queries_.front())) {
    queries_.pop_front();
  } else {
    const auto under_way = static_cast<std::ptrdiff_t>(std::min(queries_.size(), kMaxQueriesUnderWay));
    std::rotate(queries_.begin(), queries_.begin() + 1, queries_.begin() + under_way);
  }
  const auto held = std::chrono::duration_cast<loop::Duration>(loop::Clock::now() - start);
  next_turn_.restart(std::min(kRestPerWork * held, kLongestRest));
}

bool QueryQueue::work_on(Query& query) {
  const std::shared_ptr<Exchange> exchange = query.exchange.lock();
  const auto start = cpu_time();
  Result<bool> is_whole = query.step(query.answer);
  while (is_whole && !*is_whole && cpu_time() - start < kQueryTurn) is_whole = query.step(query.answer);
  query.spent += cpu_time() - start;

  if (!is_whole) {
    exchange->refuse(is_whole.error());
  } else if (*is_whole) {
    exchange->finish(query.answer);
  } else if (query.spent >= query.allowance) {
    exchange->refuse(fail("it takes over {} ms to evaluate", query.allowance.count()));
  } else {
    return false;
  }
  return true;
}

}  // namespace startd::pool
