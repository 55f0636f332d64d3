// The course of a job that meets no trouble. activation_control.cpp has what can interrupt it.
#include "agent/daemon/claims/activation.h"

#include <sys/wait.h>

#include <algorithm>

#include "agent/daemon/claims/job_report.h"
#include "agent/guard/process.h"
#include "agent/node/job_guard.h"
#include "agent/pool/host_name.h"
#include "probes/base/log.h"

namespace startd::daemon {
namespace {

constexpr int kMaxOutputAttempts = 5;
constexpr std::chrono::seconds kOutputRetryPause{2};
// Many shadows ignore AllowedExecuteDuration if the job began in the second of their own birth
// (user_job_policy.cpp, 23.9.6 to 24.12.4). They hear of such a job's start this much later.
constexpr std::chrono::seconds kAnnouncementDelay{1};

using Outcome = job::WorkerReport::Outcome;

}  // namespace

Activation::Activation(Owner owner) : owner_(std::move(owner)) {}

Activation::Activation(Owner owner, Shadow shadow) : Activation(std::move(owner)) {
  attach(std::move(shadow.link));
  shadow_->get_job_info(
      answered<classad::Ad>([this, ip = shadow.ip, is_local = shadow.is_local](classad::Ad job) {
        on_job_info(std::move(job), {nullptr, ip, is_local});
      }));
}

void Activation::on_job_info(classad::Ad job, const Shadow& origin) {
  owner_.job = std::move(job);
  if (wrapping_up_) return;
  const job::AccountOptions options = account_options(owner_.services.node.settings, allocation());
  if (!job::account_depends_on_host_name(owner_.job, origin.is_local, options)) {
    return make_sandbox({.is_local = origin.is_local});
  }
  lookup_ = loop::in_background(
      owner_.services.loop, [ip = origin.ip] { return pool::host_name_of(ip); },
      [this, is_local = origin.is_local](std::string name) {
        make_sandbox({std::move(name), is_local});
      });
}

void Activation::make_sandbox(const job::SubmitHost& host) {
  Services& services = owner_.services;
  const job::Account account =
      job::choose_account(owner_.job, host, account_options(services.node.settings, allocation()));
  const root::LaunchRequest request{.id = Supervision::fresh_id(owner_.slot.name),
                                    .account = account.name,
                                    .shared_account = account.kind != job::Account::Kind::owner,
                                    .execute_folder = owner_.table.settings_of(owner_.slot).execute,
                                    .lease_seconds = static_cast<int>(owner_.lease),
                                    .series = owner_.claim + " " + owner_.job.string("User").value_or("")};
  Result<std::unique_ptr<Supervision>> started = Supervision::start(services, request, supervisor_events());
  if (!started) return blame_node(started.error().message);
  supervision_ = *std::move(started);
  site_ = {root::sandbox_path(services.jobs_folder, request.execute_folder, request.id),
           job::transfers_files(owner_.job, services.node.settings.jobs.filesystem_domain)};

  shadow_->register_starter_info(starter_ad());
  if (site_.transfers_files) return open_transfer_session();
  fetch_input();
}

void Activation::open_transfer_session() {
  shadow_->get_transfer_session(answered<wire::SharedSession>([this](wire::SharedSession session) {
    transfer_session_ = std::move(session);
    if (wrapping_up_) return wrap_up();
    if (!started_) fetch_input();
  }));
}

void Activation::fetch_input() {
  owner_.job.update(assignments());
  cpus_.own = allocation().cpus;
  run_worker(job::input_task(owner_.job, owner_.table.ad(owner_.slot), site_, transfer_peer(),
                             transfer_options(owner_.services)),
             [this](job::WorkerReport report) { on_input(std::move(report)); });
}

void Activation::on_input(job::WorkerReport report) {
  if (report.outcome == Outcome::node_fault) return blame_node(report.failure.reason);
  if (report.outcome == Outcome::try_again && !supervision_->caught_up()) {
    // The supervisor may be about to tell why there was no worker.
    retry_timer_ = loop::Timer(owner_.services.loop, kOutputRetryPause,
                               [this, reason = report.failure.reason] { give_back(reason); });
    return;
  }
  if (report.outcome == Outcome::try_again) return give_back(report.failure.reason);
  if (report.outcome == Outcome::hold) return blame_job(std::move(report.failure));
  if (report.connected) unsettled_transfer_ = pool::LastTransfer::input;
  manifest_ = std::move(report.manifest);
  input_ready_ = true;
  owner_.table.when_settled(lifetime_.watch(), [this] { start_job(); });
}

void Activation::start_job() {
  // The status that names the user's home may still be on its way.
  if (started_ || wrapping_up_ || supervision_->status().phase != guard::Phase::ready) return;
  const JobPlace place{allocation(), owner_.table.ad(owner_.slot), site_, supervision_->status().home};
  std::variant<job::JobCommand, job::Hold> command = command_of(owner_.services.node, owner_.job, place);
  if (auto* hold = std::get_if<job::Hold>(&command)) return fail(std::move(*hold));
  command_ = std::get<job::JobCommand>(std::move(command));
  guard::JobSpec spec = spec_of(owner_.services, *command_, owner_.job, place);

  // The record comes first: a job that a restarted daemon did not know of would run twice.
  started_ = true;
  if (const Result<> saved = owner_.save(); !saved) {
    started_ = false;
    return blame_node(saved.error().message);
  }
  share_shadow();
  assign_cpus(owner_.table.cpus_of(owner_.slot));
  spec.guard.cpus = cpus_;
  supervision_->command().start_job(spec);
  if (frozen_ == true) supervision_->command().suspend();
}

void Activation::on_status() {
  const guard::JobStatus& current = supervision_->status();
  const guard::Phase before = std::exchange(seen_phase_, current.phase);
  for (; notes_logged_ < current.notes.size(); ++notes_logged_) {
    log::warning("{}: {}", label(), current.notes[notes_logged_]);
  }
  owner_.table.check_settled();
  if (std::exchange(just_restored_, false)) resume_shadow();
  if (over_) return;
  if (current.phase == guard::Phase::failed) {
    if (before == current.phase) return;
    const std::optional<job::Hold> hold = hold_for_start_failure(current, command_ ? &*command_ : nullptr);
    if (!hold) return blame_node(current.failure.message);
    return started_ ? blame_job(*hold) : fail(*hold);
  }
  if (current.phase == guard::Phase::ready) {
    if (started_ && !command_) return abandon("the daemon stopped before the job could start");
    if (input_ready_ && !started_) owner_.table.when_settled(lifetime_.watch(), [this] { start_job(); });
    return;
  }
  if (current.phase == guard::Phase::preparing) return;

  owner_.job.update(shadow_update(current));
  const bool warns = current.oversubscribed && !std::exchange(warned_of_threads_, true);
  owner_.table.touch(owner_.slot, warns ? Change::routine : Change::unadvertised);
  if (warns) {
    log::warning(
        "{}: {}", label(),
        guard::oversubscription_advice(current.usage, static_cast<int>(allocation().resources.cpus)));
  }
  const bool is_first = before == guard::Phase::preparing || before == guard::Phase::ready;
  if (is_first) on_running();
  if (current.phase == guard::Phase::exited) {
    if (announcement_timer_.pending()) announce_start();
    if (before == guard::Phase::suspended && shadow_) {
      // A schedd never starts a job again whose shadow exits while it is Suspended (check_zombie, 23.9.6).
      classad::Ad resumed;
      resumed.set("JobState", "Running");
      shadow_->update_job(resumed, [](const Result<>&) {});
    }
    if (before != current.phase) on_exit();
  } else if (std::exchange(update_due_, false) || (before != current.phase && !is_first) || warns) {
    send_update();
  }
}

void Activation::on_running() {
  const guard::JobStatus& current = supervision_->status();
  if (command_) {
    log::info("{}: started as {} {}", label(), current.account,
              current.cpus.empty() ? "without pinning" : "on CPUs " + allocation().cpus.to_string());
    ++owner_.table.status().counters.job_starts;
  } else {
    owner_.table.touch(owner_.slot, Change::routine);  // an eviction may have waited for this status
  }
  command_.reset();
  if (!current.cpus.empty() && !current.movable) owner_.table.set_movable(owner_.slot, false);
  if (owner_.job.contains("AllowedExecuteDuration")) {
    announcement_timer_ = loop::Timer(owner_.services.loop, kAnnouncementDelay, [this] {
      announce_start();
      if (update_follows_announcement_) send_update();
    });
  } else {
    announce_start();
  }

  const config::TimingSettings& timing = owner_.services.node.settings.timing;
  // A shadow counts the lease from our last call, and does not reconnect once it is over.
  const auto within_lease = [this](policy::Seconds wanted) {
    return std::chrono::seconds(std::min(wanted, std::max<policy::Seconds>(owner_.lease / 3, 1)));
  };
  update_timer_ = loop::Timer(owner_.services.loop, within_lease(timing.starter_initial_update_interval),
                              [this, interval = within_lease(timing.starter_update_interval)] {
                                update_timer_.restart(interval);
                                on_update_due();
                              });
}

void Activation::announce_start() {
  announcement_timer_.cancel();
  if (shadow_ && !reported_) shadow_->begin_execution();
}

void Activation::on_update_due() {
  if (!wrapping_up_) {
    update_due_ = true;
    sample();
  } else if (shadow_ && worker_) {
    classad::Ad event;
    event.set("EventType", "AgentPing");
    shadow_->notify(event, [this](const Result<>&) { owner_.shadow_answered(); });
  }
}

void Activation::send_update() {
  update_follows_announcement_ = announcement_timer_.pending();
  if (!shadow_ || wrapping_up_ || update_follows_announcement_) return;
  classad::Ad update = shadow_update(supervision_->status());
  update.update(assignments());
  shadow_->update_job(update, [this](const Result<>&) { owner_.shadow_answered(); });
}

void Activation::on_exit() {
  const guard::JobStatus& current = supervision_->status();
  log::info("{}: ended with {} after {:.1f} s", label(), guard::describe_exit(current.wait_status),
            current.usage.wall_seconds);
  move_timer_ = {};
  worker_.reset();
  if (!failure_ && (failure_ = hold_for_overrun(current, allocation().resources))) {
    log::warning("{}: held: {}", label(), failure_->reason);
  }
  if (shadow_) {
    classad::Ad event;
    event.set("EventType", "ActivationExecutionExit");
    shadow_->notify(event);
  }
  if (const std::optional<std::string> fault = fault_of_sandbox(site_.sandbox)) return blame_node(*fault);
  wrap_up();
}

// Does the next thing that is left once the job is not running. Safe to call again after any event.
void Activation::wrap_up() {
  wrapping_up_ = true;
  lookup_ = {};
  const bool may_be_running = started_ && !supervision_->is_gone() && seen_phase_ != guard::Phase::exited &&
                              seen_phase_ != guard::Phase::failed;
  if (over_ || (may_be_running && (command_ || seen_phase_ != guard::Phase::ready))) return;
  if (abandoned_) return conclude();
  if (!shadow_ || worker_ || reported_) return;

  const bool exited = seen_phase_ == guard::Phase::exited;
  if (failure_) {
    if (exited) {
      classad::Ad update = shadow_update(supervision_->status());
      update.update(assignments());
      shadow_->update_job(update);
    }
    reported_ = true;
    const std::string slot = owner_.table.builder().full_name(owner_.slot.name);
    return shadow_->report_failure({failure_->reason, failure_->code, failure_->subcode, slot},
                                   [this](const Result<>&) { conclude(); });
  }
  if (unsettled_transfer_) return await_transfer_end();
  if (!exited || stop_ == Stop::kill || output_result_) return report_exit();

  const guard::JobStatus& current = supervision_->status();
  const job::JobEnd end{stop_ == Stop::none ? job::JobEnd::Cause::exited : job::JobEnd::Cause::evicted,
                        current.wait_status, current.pid};
  const job::TransferOptions options = transfer_options(owner_.services);
  if (!job::needs_output_task(owner_.job, site_, end, options)) return report_exit();
  if (site_.transfers_files && !transfer_session_) return;
  if (supervision_->is_gone()) return give_back(kSupervisorDied);
  ++output_attempts_;
  run_worker(job::output_task(owner_.job, site_, end, manifest_, transfer_peer(), options),
             [this](job::WorkerReport report) { on_output(std::move(report)); });
}

void Activation::on_output(job::WorkerReport report) {
  if (report.outcome == Outcome::node_fault) return blame_node(report.failure.reason);
  if (report.outcome == Outcome::hold) return blame_job(std::move(report.failure));
  if (report.outcome == Outcome::try_again) {
    if (output_attempts_ >= kMaxOutputAttempts) return give_back(report.failure.reason);
    // The next attempt then waits for the shadow's answer, so a network cut does not use them all up.
    unsettled_transfer_ = pool::LastTransfer::unknown;
    log::warning("{}: {}; trying again", label(), report.failure.reason);
    retry_timer_ = loop::Timer(owner_.services.loop, kOutputRetryPause, [this] { wrap_up(); });
    return;
  }
  output_result_ = std::move(report.update);
  if (report.connected) unsettled_transfer_ = pool::LastTransfer::output;
  wrap_up();
}

void Activation::await_transfer_end() {
  if (std::exchange(awaits_transfer_end_, true)) return;
  shadow_->await_transfer_end(*unsettled_transfer_, [this] {
    awaits_transfer_end_ = false;
    unsettled_transfer_.reset();
    wrap_up();
  });
}

void Activation::report_exit() {
  const bool exited = seen_phase_ == guard::Phase::exited;
  const int wait_status = exited ? supervision_->status().wait_status : 0;
  classad::Ad update = exited ? shadow_update(supervision_->status()) : classad::Ad();
  update.update(assignments());
  if (output_result_) update.update(*output_result_);

  pool::ExitReason reason = pool::ExitReason::exited;
  if (stop_ != Stop::none) {
    reason = pool::ExitReason::evicted;
    stopped_because_.publish(update);
  } else if (WIFSIGNALED(wait_status) && WCOREDUMP(wait_status)) {
    reason = pool::ExitReason::core_dumped;
  }
  reported_ = true;
  shadow_->job_exit(wait_status, reason, update, [this](const Result<>&) { conclude(); });
}

void Activation::conclude() {
  if (std::exchange(over_, true)) return;
  shadow_.reset();
  worker_.reset();
  update_timer_ = {};
  retry_timer_ = {};
  reconnect_limit_ = {};
  if (supervision_) supervision_->finish();
  owner_.ended();
}

void Activation::run_worker(const job::WorkerTask& task, WorkerCall::Done done) {
  std::optional<guard::Guard> guard;
  if (task.may_run_own_plugin())
    guard = node::make_guard(owner_.services.node, allocation(), owner_.job, false);
  worker_ = std::make_unique<WorkerCall>(owner_.services.loop, *supervision_, task, guard, label(),
                                         [this, then = std::move(done)](job::WorkerReport report) {
                                           worker_.reset();
                                           then(std::move(report));
                                         });
}

const guard::JobStatus* Activation::status() const {
  const bool ran = seen_phase_ == guard::Phase::running || seen_phase_ == guard::Phase::suspended ||
                   seen_phase_ == guard::Phase::exited;
  return ran ? &supervision_->status() : nullptr;
}

classad::Ad Activation::starter_ad() const {
  const config::Settings& settings = owner_.services.node.settings;
  classad::Ad ad;
  ad.set("StarterIpAddr", owner_.table.status().address);
  ad.set("Name", owner_.table.builder().full_name(owner_.slot.name));
  ad.set("Machine", settings.pool.full_hostname);
  ad.set("UidDomain", settings.jobs.uid_domain);
  ad.set("FileSystemDomain", settings.jobs.filesystem_domain);
  ad.set("CondorScratchDir", site_.sandbox);
  return ad;
}

std::string Activation::label() const {
  return fmt::format("{}: job {}", owner_.slot.name, job_id_of(owner_.job));
}

const slots::Allocation& Activation::allocation() const {
  return *owner_.table.manager().find(owner_.slot.name);
}

classad::Ad Activation::assignments() const {
  return assigned_attributes(owner_.table.manager(), allocation());
}

job::TransferPeer Activation::transfer_peer() const {
  return {owner_.job.string("TransferSocket").value_or(""), owner_.job.string("TransferKey").value_or(""),
          transfer_session_.value_or(wire::SharedSession())};
}

}  // namespace startd::daemon
