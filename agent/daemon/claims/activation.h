// One pool job on the event loop: the work of HTCondor's starter. job::Life decides; this turns what shadow,
// supervisor and workers say into its events, and carries out its effects.
//
// The job does not depend on the shadow, or on this object: a shadow may reconnect within the lease, and a
// restarted daemon restores the activation from its record and resumes the shadow's connection, which the
// supervisor holds open.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "agent/daemon/claims/chirp_proxy.h"
#include "agent/daemon/claims/claim_record.h"
#include "agent/daemon/claims/data_claim.h"
#include "agent/daemon/claims/host_names.h"
#include "agent/daemon/claims/job_credentials.h"
#include "agent/daemon/claims/node_health.h"
#include "agent/daemon/claims/shadow_session.h"
#include "agent/daemon/claims/streams.h"
#include "agent/daemon/claims/visits.h"
#include "agent/job/account.h"
#include "agent/job/running/hooks.h"
#include "agent/loop/async_channel.h"

namespace startd::daemon {

class Activation {
 public:
  struct Owner {
    Services& services;
    SlotTable& table;
    NodeHealth& health;
    HostNames& host_names;
    Slot& slot;
    classad::Ad& job;   // kept up to date with the shadow's ad and the job's usage
    std::string& home;  // that of the last job which started, as a guess for the next
    policy::Seconds lease;
    const wire::ClaimId& id;
    std::string claim;                      // its public name
    std::function<Result<>()> save;         // stores record()
    std::function<void()> shadow_answered;  // the submit host is alive
    std::function<void()> shadow_lost;
    std::function<void()> ended;  // called last; must not destroy the activation from inside
    std::function<void(DataClaim::Staged)> staged;  // after `ended`, if there never was to be a job
  };

  struct Shadow {
    std::unique_ptr<pool::ShadowLink> link;
    wire::Ip ip;
    bool is_local = false;
  };

  Activation(Owner owner, Shadow shadow);
  // Fails if the job is gone.
  static Result<std::unique_ptr<Activation>> restore(Owner owner, ActivationRecord record);
  explicit Activation(Owner owner) : owner_(std::move(owner)), visits_(owner_.services.loop) {}
  // Nothing while a restarted daemon would have nothing to take over.
  std::optional<ActivationRecord> record() const;

  const job::Life& life() const { return life_; }
  bool is_over() const { return life_.stage == job::Life::Stage::over; }
  // Null until the job has started.
  const guard::JobStatus* status() const;
  bool has_settled() const { return !life_.may_have_processes() || supervision_->caught_up(); }
  const std::string& supervisor_id() const { return supervisor_id_; }
  classad::Ad starter_ad() const;
  const classad::Ad& job_for_policy() const { return chirped_job_ ? *chirped_job_ : owner_.job; }
  // In activation_story.cpp, for `agent status`, `agent why` and the history.
  void describe(classad::Ad& slot_ad) const;
  void describe_transfers(classad::Ad& ad) const;
  job::Ending ending() const;

  void reconnect(std::unique_ptr<pool::ShadowLink> link, const classad::Ad& shadow);
  // Evicts the job. The shadow gets `hold` in place of the eviction, if there is one.
  void stop(job::Event::Order order, std::optional<job::Hold> hold = std::nullopt);
  // The shadow has ended the activation, so it will not come back once it has gone.
  void expect_no_reconnect() { handle({job::Event::Kind::deactivated}, "its shadow has gone"); }
  // Ends the job and tells nobody.
  void abandon(const std::string& reason) { handle({job::Event::Kind::abandoned}, reason); }
  void set_frozen(bool frozen);
  void assign_cpus(const guard::CpuAssignment& cpus);
  void sample();
  void visit(const pool::VisitRequest& request, pool::VisitReply reply);
  void renew_proxy(const pool::ProxyOffer& offer, pool::ProxyReply reply);

 private:
  using EventKind = job::Event::Kind;

  // activation.cpp: the events. `reason` is for the log, should the event make us give the job up.
  void handle(job::Event event, std::string reason = "");
  void log_changes(const job::Life& before, const std::string& reason) const;
  void attach(std::unique_ptr<pool::ShadowLink> link);
  void share_shadow();
  void resume_shadow();
  void on_job(classad::Ad job, const wire::Ip& ip, bool is_local);
  void on_status();
  void on_usage(const guard::JobStatus& current);
  void on_supervisor_lost();
  void keep_in_touch();
  void publish_move();
  Supervision::Events supervisor_events();

  // activation_effects.cpp
  void carry_out(job::Effect effect);
  void fetch_input();
  void fetch_own_input();
  void transfer_input();
  void on_input(job::WorkerReport report);
  void await_cpus();
  void start();
  void announce_start();
  void send_signal();
  void send_output();
  void on_output(job::WorkerReport report);
  void report_exit();
  void report_failure();
  void send_update();
  // Once the shadow is ready for it. `make_task` is given the way to the shadow.
  void run_transfer(std::function<job::WorkerTask(const job::TransferPeer&)> make_task,
                    WorkerCall::Done done);
  void run_worker(const job::WorkerTask& task, WorkerCall::Done done);
  job::Hold enforce(const job::Verdict& verdict);
  // A sandbox that the supervisor has just measured is not looked at: its file system could hang the loop.
  job::Circumstances circumstances(bool sandbox_was_measured = false) const;
  Result<job::JobPlan> make_plan() { return make_plan(owner_.job); }
  Result<job::JobPlan> make_plan(const classad::Ad& job);
  classad::Ad latest_update() const;
  std::string label() const;
  const slots::Allocation& allocation() const;
  classad::Ad assignments() const;

  // activation_course.cpp
  const config::Settings& job_settings() const;
  Result<std::optional<job::Hook>> hook_of(job::Hook::Kind kind) const;
  std::unique_ptr<ErrandCall> run_hook(const job::Hook& hook, const classad::Ad& job, job::Hook::Kind kind,
                                       std::function<void(Result<ProgramEnd>)> done);
  // Calls back, perhaps at once, unless the hook has failed the job.
  void prepare_by_hook(job::Hook::Kind kind, const std::function<void()>& then);
  // For a hook whose answer does not count. Null, without a call, if the job has none.
  std::unique_ptr<ErrandCall> notify_hook(job::Hook::Kind kind, const std::vector<std::string>& arguments,
                                          const std::function<void()>& then);
  void run_update_hook();
  void run_exit_hook();
  void await_start_time();
  void sleep_until(std::chrono::sys_seconds time);
  Result<job::JobPlan> plan_program();
  void on_program_end(const guard::JobStatus& ended);
  void resume_course(guard::JobStatus ended);
  void follow_course(EventKind kind);
  void rest();
  void on_checkpoint(int number, const job::WorkerReport& report);

  // activation_sandbox.cpp
  // Of the ad as it was submitted.
  bool could_run_bare(const classad::Ad& job);
  job::JobFacts facts_outside_container(const classad::Ad& job) const;
  Result<job::JobPlan> plan_sandbox();
  // After the last prepare hook. Calls back at once, unless the job fails or begins again.
  void fit_sandbox(const std::function<void()>& then);
  void replace_sandbox();

  // activation_common_input.cpp
  // Goes on with fetch_own_input(), if there is a job to run.
  void fetch_common_input();
  void ask_for_guidance(const classad::Ad& context);
  void follow_guidance(const classad::Ad& guidance);
  void stage_common_input(const classad::Ad& guidance);
  void map_common_input(const classad::Ad& guidance);
  // Only the owner's jobs from the same access point share a catalog.
  std::string catalog_key(const classad::Ad& guidance) const;

  // activation_credentials.cpp
  void make_credentials();
  // Calls back, perhaps at once, unless that has failed the job.
  void fetch_credentials(const std::function<void()>& then);

  // activation_story.cpp
  void count_transfer(job::WorkerTask::Kind kind, std::int64_t bytes);

  // activation_services.cpp
  void make_streams();
  void make_chirp(job::chirp::Rights rights);
  // Gives the content of .chirp.config, if there is one.
  std::string open_chirp();
  void open_streams();
  void connect_services(pool::ShadowLink* shadow);
  void park_services();
  void resume_services();
  Result<> may_be_visited(pool::VisitRequest::Purpose purpose);

  // activation_guards.cpp
  void watch_disk();
  // Calls back, perhaps at once, unless the job has failed.
  void move_chirp_to_job(const std::function<void()>& then);

  // Kept until the prepare hooks have answered.
  struct Unprepared {
    classad::Ad job;
    job::JobPlan sandbox;
    std::optional<classad::Ad> answered = {};  // by them, once that has called for a second sandbox
  };

  // What a step of the job's life waits for. Dropping it cancels all of that.
  struct Task {
    loop::Lifetime lifetime;
    std::unique_ptr<WorkerCall> worker;
    std::unique_ptr<ErrandCall> errand;
    std::unique_ptr<loop::AsyncChannel> lender;
    loop::Timer timer;
  };

  // The plan that the sandbox was made by. It also starts the job, unless its facts have changed.
  struct FirstPlan {
    job::JobPlan plan;
    std::shared_ptr<const classad::Ad> slot;
    std::string home;
  };

  Owner owner_;
  job::Life life_;
  std::deque<std::pair<job::Event, std::string>> events_;  // the first is being handled
  std::unique_ptr<ShadowSession> shadow_;
  std::unique_ptr<Supervision> supervision_;
  std::optional<DiskGuard::Watch> disk_watch_;
  std::unique_ptr<Task> task_ = std::make_unique<Task>();
  std::unique_ptr<JobCredentials> credentials_;
  std::unique_ptr<Streams> streams_;
  std::unique_ptr<ChirpProxy> chirp_;
  std::unique_ptr<classad::Ad> chirped_job_;  // as of the last status; never stored
  std::unique_ptr<Unprepared> unprepared_;
  std::unique_ptr<ErrandCall> update_hook_;
  Visits visits_;

  wire::Ip shadow_ip_;
  std::vector<std::shared_ptr<const job::WorkerReport>> catalogs_;  // staged so far
  std::string supervisor_id_;
  job::Account account_;
  job::JobSite site_;
  std::string manifest_;
  job::Course course_;
  std::unique_ptr<FirstPlan> first_plan_;
  std::string hook_keyword_;
  classad::Ad runtimes_;                    // empty unless the job is in a container
  std::optional<guard::JobStatus> status_;  // of all its programs as one
  std::optional<guard::JobSpec> spec_;      // until the job runs, to explain a failure
  guard::CpuAssignment cpus_;
  std::optional<bool> frozen_;
  guard::JobStatus seen_;  // only its phase, its warning and its notes
  bool update_is_due_ = false;
  classad::Ad output_result_;
  std::optional<loop::Clock::time_point> output_first_cut_;
  bool shadow_has_dropped_key_ = false;
  std::optional<job::Party> blamed_;
  std::optional<std::string> given_up_;  // as in job::EndFacts
  std::int64_t input_bytes_ = 0;
  std::int64_t output_bytes_ = 0;

  loop::Timer contact_timer_;
  loop::Timer move_timer_;
  loop::Timer park_timer_;
  loop::Timer reconnect_limit_;
};

}  // namespace startd::daemon
