// For a call that may hang in the kernel, where nothing can interrupt it.
#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <system_error>
#include <thread>

#include "probes/base/result.h"

namespace startd {

// Calls `work` on a thread of its own. If that is late it is left behind, so it must own all that it uses,
// and the failure is `late`. Otherwise the thread has ended.
template <typename Work, typename Value = std::invoke_result_t<Work>>
Result<Value> call_within(std::chrono::seconds limit, Work work, Error late) {
  std::packaged_task<Value()> task(std::move(work));
  std::future<Value> value = task.get_future();
  std::thread thread;
  try {
    thread = std::thread(std::move(task));
  } catch (const std::system_error& error) {
    return system_error(error.code().value(), "cannot start a thread");
  }
  if (value.wait_for(limit) == std::future_status::timeout) {
    thread.detach();
    return late;
  }
  thread.join();
  return value.get();
}

// For a call that is repeated: while an earlier one hangs, the next is late at once.
class OneCallAtATime {
 public:
  template <typename Work>
  auto call_within(std::chrono::seconds limit, Work work, Error late) -> Result<std::invoke_result_t<Work>> {
    if (!running_.expired()) return late;
    auto token = std::make_shared<bool>();
    running_ = token;
    return startd::call_within(
        limit, [token = std::move(token), work = std::move(work)] { return work(); }, std::move(late));
  }

 private:
  std::weak_ptr<bool> running_;
};

}  // namespace startd
