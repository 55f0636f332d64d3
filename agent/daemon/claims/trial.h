// A trivial job that takes a pool job's path: record, account, sandbox, worker, guard and wrapper.
//
// A site's wrapper may rightly reject it, so it passes once its process has started. One in a container has
// to run to its end.
#pragma once

#include <functional>
#include <memory>

#include "agent/daemon/claims/worker_call.h"
#include "agent/daemon/slot_table.h"

namespace startd::daemon {

// Whether the folder is mounted noexec.
bool forbids_programs(const std::string& folder);

class Trial {
 public:
  struct Place {
    int slot_id = 1;
    int dynamic_id = 0;
    bool needs_programs = false;  // a job could not run its own, where a site might only run installed ones

    auto operator<=>(const Place&) const =
        default;  // NOLINT(modernize-use-nullptr): misfires on the implied 0
  };
  // Called once, from the loop. The job may still run then; destroying the trial ends it.
  using Done = std::function<void(const Result<>&)>;

  Trial(Services& services, SlotTable& table, const Place& place, Done done, const job::TrialWish& wish = {});
  ~Trial();

  const std::string& runtime_version() const { return runtime_version_; }

 private:
  Result<> begin(SlotTable& table, const Place& place);
  void on_input(const job::WorkerReport& report);
  void on_status();
  void on_container_status(const guard::JobStatus& status);
  void on_gone();
  void conclude(Result<> outcome);

  Services& services_;
  Done done_;
  job::TrialWish wish_;
  std::string runtime_version_;
  bool may_lack_account_ = false;
  guard::JobSpec spec_;
  std::unique_ptr<Supervision> supervision_;
  std::unique_ptr<WorkerCall> worker_;
  loop::Timer limit_;
  loop::Timer verdict_;
};

}  // namespace startd::daemon
