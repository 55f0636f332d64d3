// One errand (job/running/errand.h), carried out by a helper that runs as the job's user.
#pragma once

#include <functional>
#include <memory>

#include "agent/daemon/claims/supervision.h"
#include "agent/loop/async_channel.h"

namespace startd::daemon {

class ErrandCall {
 public:
  // Called once, from the loop, and may destroy the call.
  using Done = std::function<void(Result<Fields>)>;

  struct Terms {
    std::chrono::seconds patience;  // a job can stop any process of its user
    root::HelperKind helper = root::HelperKind::plain;
  };

  // Destroying the call ends any program that the helper has started for it, but for the job's last.
  ErrandCall(loop::EventLoop& loop, Supervision& supervision, const Fields& errand, Terms terms, Done done);

  // From inside `done`, after a success.
  void hand_over(Fd connection);

 private:
  void complete(Result<Fields> answer);

  Done done_;
  std::unique_ptr<loop::AsyncChannel> channel_;
  loop::Timer limit_;
};

}  // namespace startd::daemon
