// One pool job, from the shadow's first word to its last: the work of HTCondor's starter.
//
// The job does not depend on the shadow, or on this object: a shadow may reconnect within the lease, and a
// restarted daemon restores the activation from its fields and resumes the shadow's connection, which the
// supervisor holds open. It reads from top to bottom in activation.cpp.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "agent/daemon/claims/job_setup.h"
#include "agent/daemon/claims/worker_call.h"
#include "agent/daemon/slot_table.h"
#include "agent/loop/background.h"
#include "agent/pool/links/shadow_link.h"
#include "agent/pool/wire/address.h"

namespace startd::daemon {

// Claim records store these numbers.
enum class Stop { none, graceful, kill };

class Activation {
 public:
  struct Owner {
    Services& services;
    SlotTable& table;
    Slot& slot;
    classad::Ad& job;  // kept up to date with the shadow's ad and the job's usage
    policy::Seconds lease;
    std::string claim;                      // its public name
    std::function<Result<>()> save;         // stores to_fields()
    std::function<void()> shadow_answered;  // the submit host is alive
    std::function<void()> ended;            // called last; must not destroy the activation from inside
  };

  struct Shadow {
    std::unique_ptr<pool::ShadowLink> link;
    wire::Ip ip;
    bool is_local = false;
  };

  Activation(Owner owner, Shadow shadow);
  // Fails if the job is gone.
  static Result<std::unique_ptr<Activation>> restore(Owner owner, const Fields& fields);
  explicit Activation(Owner owner);
  // Nothing while a restarted daemon would have nothing to take over.
  std::optional<Fields> to_fields() const;

  bool is_over() const { return over_; }
  // Whether the shadow was told how the job ended.
  bool has_reported() const { return reported_; }
  // The shadow has ended the activation, and the job has not gone yet.
  bool is_deactivated() const { return !may_reconnect_; }
  bool has_shadow() const { return shadow_ != nullptr; }
  // Null until the job has started.
  const guard::JobStatus* status() const;
  bool has_settled() const { return !started_ || over_ || supervision_->caught_up(); }
  std::string supervisor_id() const { return supervision_ ? supervision_->id() : ""; }
  classad::Ad starter_ad() const;

  void reconnect(std::unique_ptr<pool::ShadowLink> link, const classad::Ad& shadow);
  // Evicts the job. The shadow gets `hold` in place of the eviction, if there is one.
  void stop(Stop how, const policy::Eviction& why, std::optional<job::Hold> hold = std::nullopt);
  // The shadow has ended the activation, so it will not come back once it has gone.
  void expect_no_reconnect();
  // Ends the job and tells nobody.
  void abandon(const std::string& reason);
  void set_frozen(bool frozen);
  void assign_cpus(const guard::CpuAssignment& cpus);
  void sample();

 private:
  static constexpr const char* kSupervisorDied = "the job's supervisor on the execute node has died";

  void attach(std::unique_ptr<pool::ShadowLink> link);
  void share_shadow();
  void resume_shadow();
  void drop_shadow();
  void open_transfer_session();
  void on_job_info(classad::Ad job, const Shadow& origin);
  void make_sandbox(const job::SubmitHost& host);
  void fetch_input();
  void on_input(job::WorkerReport report);
  void start_job();
  void on_status();
  void on_running();
  void announce_start();
  void on_update_due();
  void on_exit();
  void send_update();
  void publish_move();
  void wrap_up();
  void on_output(job::WorkerReport report);
  void await_transfer_end();
  void report_exit();
  void conclude();

  void on_shadow_lost(const Error& why);
  void await_shadow();
  void on_supervisor_lost();
  void fail(job::Hold failure);
  void give_back(const std::string& reason) { fail({.reason = reason}); }
  // Holds it, unless the node has taken its sandbox away.
  void blame_job(job::Hold hold);
  void blame_node(const std::string& fault);

  Supervision::Events supervisor_events();
  std::string label() const;
  const slots::Allocation& allocation() const;
  classad::Ad assignments() const;
  job::TransferPeer transfer_peer() const;
  void run_worker(const job::WorkerTask& task, WorkerCall::Done done);
  // Calls `then` with the shadow's answer; a refusal gives the job back.
  template <typename T = void, typename Then>
  pool::ShadowLink::Done<T> answered(Then then);

  Owner owner_;
  std::unique_ptr<pool::ShadowLink> shadow_;
  std::optional<wire::SharedSession> transfer_session_;
  std::unique_ptr<Supervision> supervision_;
  std::unique_ptr<WorkerCall> worker_;

  // Stored.
  job::JobSite site_;
  std::string manifest_;
  Stop stop_ = Stop::none;
  policy::Eviction stopped_because_;
  std::optional<job::Hold> failure_;  // for the shadow, in place of the job's exit
  bool may_reconnect_ = true;

  std::optional<job::JobCommand> command_;  // until the job runs, to explain a failure
  bool input_ready_ = false;
  bool just_restored_ = false;  // until the supervisor's first status
  bool started_ = false;        // the supervisor was told to start the job
  guard::Phase seen_phase_ = guard::Phase::preparing;
  std::size_t notes_logged_ = 0;
  bool warned_of_threads_ = false;
  bool update_due_ = false;
  bool update_follows_announcement_ = false;
  std::optional<bool> frozen_;
  guard::CpuAssignment cpus_;
  std::optional<classad::Ad> output_result_;
  std::optional<pool::LastTransfer> unsettled_transfer_;  // the shadow may not have seen its end yet
  bool awaits_transfer_end_ = false;
  int output_attempts_ = 0;
  bool wrapping_up_ = false;
  bool abandoned_ = false;
  bool reported_ = false;
  bool over_ = false;

  loop::Background lookup_;
  loop::Timer announcement_timer_;
  loop::Timer update_timer_;
  loop::Timer move_timer_;
  loop::Timer retry_timer_;
  loop::Timer reconnect_limit_;
  loop::Lifetime lifetime_;
};

template <typename T, typename Then>
pool::ShadowLink::Done<T> Activation::answered(Then then) {
  return [this, next = std::move(then)](Result<T> answer) {
    owner_.shadow_answered();
    if (!answer) return give_back("the shadow refused a call: " + answer.error().message);
    if constexpr (std::is_void_v<T>) {
      next();
    } else {
      next(*std::move(answer));
    }
  };
}

}  // namespace startd::daemon
