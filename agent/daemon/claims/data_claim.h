// What is left of a claim once its shadow has staged common input: HTCondor's data slot, without the slot.
//
// It keeps the files for as long as that shadow stays, which the schedd decides. Only its id is stored: a
// restart ends the shadow, and the schedd then stages the files again.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/job/transfer/worker_task.h"
#include "agent/pool/server/requests.h"

namespace startd::daemon {

class DataClaim {
 public:
  struct Staged {
    std::unique_ptr<pool::ShadowLink> shadow;  // which waits to be given the slot's resources
    std::vector<std::shared_ptr<const job::WorkerReport>> catalogs;
  };
  struct Origin {
    wire::ClaimId id;
    std::string schedd;  // empty once it knows of the end
    std::string slot;    // empty once that has gone
    std::string parent;
  };

  // `ended` is called once, from the loop, and may destroy the claim.
  DataClaim(loop::EventLoop& loop, Origin from, Staged staged, std::function<void()> ended);

  // The shadow passes them on to its schedd, for the job that is waiting. Without any, it gives up.
  void offer(const std::optional<pool::ClaimedSlot>& resources);
  void end();

  Origin origin;

 private:
  void ask(const classad::Ad& context);

  loop::EventLoop& loop_;
  Staged staged_;
  std::function<void()> ended_;
  bool is_ending_ = false;
  loop::Timer timer_;
};

}  // namespace startd::daemon
