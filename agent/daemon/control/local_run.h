// An `agent run` that holds a slot of the daemon.
//
// The client starts its job itself, so that the job keeps its terminal. If the client is not root, one of our
// supervisors adopts the job and confines it; otherwise the client does, and we tell it of moves. The slot
// is held for as long as the job may be running, also across a restart of the daemon.
#pragma once

#include <memory>

#include "agent/daemon/claims/supervision.h"
#include "agent/daemon/control/caller.h"
#include "agent/daemon/slot_table.h"
#include "agent/local/running_jobs.h"
#include "agent/local/slot_grant.h"

namespace startd::daemon {

class LocalRun final : public Tenant {
 public:
  // These make the run the tenant of a slot.
  static void begin(Services& services, SlotTable& table, Slot& slot, std::unique_ptr<Caller> caller,
                    local::RunRequest request, bool can_adopt);
  static Result<> restore(Services& services, SlotTable& table, const Fields& record);
  // For a run that has its CPUs from a ledger. It is not recorded, since the next daemon finds it there too.
  static Result<> hold_for(Services& services, SlotTable& table, const local::RunningJob& job, uid_t owner);
  LocalRun(Services& services, SlotTable& table, Slot& slot, local::RunRequest request, pid_t pid);

  bool is_local() const override { return true; }
  std::string supervisor_id() const override { return supervision_ ? supervision_->id() : ""; }
  const classad::Ad& job_ad() const override { return job_; }
  void publish(classad::Ad& slot_ad) const override;
  const guard::JobStatus* job_status() const override { return status_ ? &*status_ : nullptr; }
  void describe(classad::Ad& slot_ad) const override;
  void follow_state() override;
  void assign_cpus(const guard::CpuAssignment& cpus) override;
  bool has_settled() const override;
  void sample() override;
  double load() const override;
  void leave() override;

 private:
  void grant();
  void on_step(const Fields& step);
  void adopt(const Fields& step);
  void on_started(const guard::JobStatus& status);
  void on_supervisor_status();
  void on_supervisor_gone();
  void watch_process();
  void end();
  void give_up();
  void send(const Fields& event);
  void save();
  Supervision::Events supervisor_events();

  Services& services_;
  SlotTable& table_;
  Slot& slot_;
  local::RunRequest request_;
  pid_t pid_;                  // of the `agent run`
  std::string process_stamp_;  // tells it from a later process with its id
  classad::Ad job_;

  std::unique_ptr<Caller> caller_;  // null after a restart of the daemon
  std::unique_ptr<Supervision> supervision_;
  bool offers_adoption_ = false;
  bool adopting_ = false;
  bool started_ = false;
  bool releasing_ = false;
  bool is_left_running_ = false;
  guard::Guard guard_;
  int unanswered_moves_ = 0;
  int last_signal_ = 0;
  std::optional<guard::JobStatus> status_;

  Fd process_;
  loop::IoWatch process_watch_;
  loop::Lifetime lifetime_;
};

}  // namespace startd::daemon
