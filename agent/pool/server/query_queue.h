// Works on queries in short turns, with rests in between, so that they never hold up the loop.
//
// Anyone may ask, and the asker chooses what a query costs. All of them together get a quarter of the time.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "agent/loop/event_loop.h"
#include "agent/pool/wire/message.h"

namespace startd::pool {

class Exchange;

class QueryQueue {
 public:
  // Adds to the answer, with at most one evaluation of the peer's choosing. True once the answer is whole.
  using Step = std::function<Result<bool>(wire::MessageWriter& answer)>;

  static constexpr std::size_t kMaxWaiting = 256;
  static constexpr std::size_t kMaxLongAnswers = 4;

  // `allowance` is the CPU time of one query.
  QueryQueue(loop::EventLoop& loop, std::chrono::milliseconds allowance);
  QueryQueue(const QueryQueue&) = delete;
  QueryQueue& operator=(const QueryQueue&) = delete;

  // Later finishes or refuses the exchange, unless that has ended. It gets `weight` times the allowance.
  Result<> add(std::weak_ptr<Exchange> exchange, Step step, int weight = 1);
  // For an answer of megabytes, which counts until the peer has taken it. False if there are too many.
  bool admit_long_answer(std::weak_ptr<Exchange> exchange);

 private:
  struct Query {
    std::weak_ptr<Exchange> exchange;
    Step step;
    std::chrono::milliseconds allowance;
    wire::MessageWriter answer{};
    std::chrono::nanoseconds spent{};
  };

  void forget_abandoned();
  void take_turn();
  // True if the query is over.
  static bool work_on(Query& query);

  std::chrono::milliseconds allowance_;
  std::deque<Query> queries_;
  std::vector<std::weak_ptr<Exchange>> long_answers_;
  loop::Timer next_turn_;
};

}  // namespace startd::pool
