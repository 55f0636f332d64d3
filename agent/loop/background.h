// Work that blocks, such as a DNS look-up, on a thread of its own.
//
// Destroying the handle cancels the completion without waiting for the work, so the work must own all that
// it touches. The thread has every signal blocked.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "agent/loop/event_loop.h"

namespace startd::loop {

class Background {
 public:
  Background() = default;
  // `done` is called from the loop after `work` has returned.
  Background(EventLoop& loop, Callback work, Callback done);
  Background(Background&&) = default;
  Background& operator=(Background&&) = default;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Hands what `work` returns to `done`.
template <typename Work, typename Done>
[[nodiscard]] Background in_background(EventLoop& loop, Work work, Done done) {
  auto result = std::make_shared<std::optional<decltype(work())>>();
  return Background(
      loop, [result, run = std::move(work)]() mutable { result->emplace(run()); },
      [result, finish = std::move(done)]() mutable { finish(std::move(**result)); });
}

}  // namespace startd::loop
