// Carries out what job::Life has decided.
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>

#include "agent/daemon/claims/activation.h"
#include "agent/daemon/claims/container_request.h"
#include "agent/daemon/claims/job_report.h"
#include "agent/daemon/claims/job_setup.h"
#include "agent/guard/process.h"
#include "agent/job/features/wrapper.h"
#include "agent/job/ignored_attributes.h"
#include "agent/job/transfer/common_files.h"
#include "agent/node/job_guard.h"
#include "probes/base/log.h"

namespace startd::daemon {
namespace {

constexpr std::chrono::seconds kShortestOutputPause{2};
constexpr std::chrono::seconds kLongestOutputPause{15};
// After a worker that failed to start, the supervisor may be about to tell why.
constexpr std::chrono::seconds kSupervisorWait{2};
// Many shadows ignore AllowedExecuteDuration if the job began in the second of their own birth
// (user_job_policy.cpp, 23.9.6 to 24.12.4). They hear of such a job's start this much later.
constexpr std::chrono::seconds kAnnouncementDelay{1};

}  // namespace

void Activation::carry_out(job::Effect effect) {
  loop::EventLoop& loop = owner_.services.loop;
  switch (effect) {
    case job::Effect::fetch_input: return fetch_input();
    case job::Effect::await_cpus: return await_cpus();
    case job::Effect::start: return start();
    case job::Effect::rest: return rest();
    case job::Effect::run_exit_hook: return run_exit_hook();
    case job::Effect::flush_streams: return streams_->flush([this] { handle({EventKind::flushed}); });
    case job::Effect::announce_start: return announce_start();
    case job::Effect::announce_resumption: return shadow_->update(resumption_update());
    case job::Effect::announce_exit:
      log::info("{}: ended with {} after {:.1f} s", label(), guard::describe_exit(status()->wait_status),
                status()->usage.wall_seconds);
      task_ = std::make_unique<Task>();
      if (shadow_) shadow_->announce_exit();
      return;
    case job::Effect::store: return (void)owner_.save();
    case job::Effect::send_signal: return send_signal();
    case job::Effect::thaw: return set_frozen(false);
    case job::Effect::kill: return supervision_->command().kill();
    case job::Effect::cancel_task: task_ = std::make_unique<Task>(); return;
    case job::Effect::send_output: return send_output();
    case job::Effect::pause: {
      const auto failing_for =
          std::chrono::floor<std::chrono::seconds>(loop::Clock::now() - *output_first_cut_);
      task_->timer = loop::Timer(loop, std::clamp(failing_for / 4, kShortestOutputPause, kLongestOutputPause),
                                 [this] { handle({EventKind::pause_over}); });
      return;
    }
    case job::Effect::report_exit: return report_exit();
    case job::Effect::report_failure: return report_failure();
    case job::Effect::drop_shadow:
      connect_services(nullptr);
      shadow_.reset();
      if ((life_.was_started || life_.is_deferred) && supervision_) supervision_->clear_parked();
      return;
    case job::Effect::await_shadow:
      reconnect_limit_ = loop::Timer(loop, std::chrono::seconds(owner_.lease),
                                     [this] { abandon("its shadow did not return within the lease"); });
      return owner_.shadow_lost();
    case job::Effect::finish:
      connect_services(nullptr);
      if (credentials_) std::exchange(credentials_, nullptr)->release();
      chirp_.reset();
      update_hook_.reset();
      shadow_.reset();
      task_ = std::make_unique<Task>();
      contact_timer_ = {};
      reconnect_limit_ = {};
      disk_watch_.reset();
      if (supervision_) supervision_->finish();
      return owner_.ended();
  }
}

void Activation::fetch_input() {
  Services& services = owner_.services;
  root::LaunchRequest request{.id = Supervision::fresh_id(owner_.slot.name),
                              .account = account_.name,
                              .shared_account = account_.kind != job::Account::Kind::owner,
                              .execute_folder = owner_.table.settings_of(owner_.slot).execute,
                              .lease_seconds = static_cast<int>(owner_.lease),
                              .series = owner_.claim + " " + owner_.job.string("User").value_or("")};
  site_ = {root::sandbox_path(services.jobs_folder, request.execute_folder, request.id),
           job::transfers_files(owner_.job, services.node.settings.jobs.filesystem_domain)};
  owner_.job.update(assignments());
  cpus_.own = allocation().cpus;

  Result<job::JobPlan> plan = plan_sandbox();
  if (!plan) return handle({EventKind::failed, enforce(job::blame_for_plan(plan.error()))});
  add_container_needs(request, *plan, owner_.table);
  request.has_credential = job::CredentialNames::of(owner_.job).any();
  request.scratch_mounts = plan->scratch_mounts;
  if (!request.shared_account) request.primary_group = plan->primary_group;
  first_plan_ = std::make_unique<FirstPlan>(
      FirstPlan{*std::move(plan), owner_.table.shared_ad(owner_.slot), owner_.home});
  Result<std::unique_ptr<Supervision>> started = Supervision::start(services, request, supervisor_events());
  if (!started) return handle({EventKind::failed, enforce(job::blame_node(started.error()))});
  supervision_ = *std::move(started);
  supervisor_id_ = request.id;
  watch_disk();

  shadow_->link().register_starter_info(starter_ad());
  fetch_credentials([this] { fetch_common_input(); });
}

void Activation::fetch_own_input() {
  for (const std::string& note : job::describe_ignored_attributes(owner_.job)) {
    log::warning("{}: {}", label(), note);
    shadow_->link().log_text(note, {});
  }
  hook_keyword_ = job::hook_keyword(job_settings(), owner_.job);
  life_.owes_exit_hook = !hook_keyword_.empty();
  prepare_by_hook(job::Hook::Kind::prepare_before_transfer, [this] { transfer_input(); });
}

void Activation::transfer_input() {
  std::string chirp_config = open_chirp();
  if (life_.stage != job::Life::Stage::fetching) return;
  run_transfer(
      [this, chirp = std::move(chirp_config)](const job::TransferPeer& peer) {
        job::WorkerTask task = job::input_task(owner_.job, owner_.table.ad(owner_.slot), site_, peer,
                                               transfer_options(owner_.services, allocation()));
        task.chirp_config = chirp;
        return task;
      },
      [this](job::WorkerReport report) { on_input(std::move(report)); });
}

void Activation::on_input(job::WorkerReport report) {
  owner_.table.note_cache_use(report.cache);
  if (shadow_ && !report.update.empty()) shadow_->update(std::exchange(report.update, {}));
  if (report.outcome == job::WorkerReport::Outcome::done) {
    if (report.connected) shadow_->note_transfer(pool::LastTransfer::input);
    manifest_ = std::move(report.manifest);
    return prepare_by_hook(job::Hook::Kind::prepare,
                           [this] { move_chirp_to_job([this] { await_start_time(); }); });
  }
  const bool may_be_explained =
      report.outcome == job::WorkerReport::Outcome::try_again && !supervision_->caught_up();
  task_->timer = loop::Timer(
      owner_.services.loop, may_be_explained ? kSupervisorWait : loop::Duration(), [this, report] {
        if (report.outcome == job::WorkerReport::Outcome::try_again) owner_.health.suspect_node();
        handle({EventKind::failed, enforce(job::blame_for_input(report, circumstances()))});
      });
}

void Activation::await_cpus() {
  owner_.table.when_settled(task_->lifetime.watch(), [this] {
    // The status that names the user's home may still be on its way. It calls here again.
    if (supervision_->status().phase == guard::Phase::ready) handle({EventKind::placed});
  });
}

void Activation::start() {
  const bool is_first = course_.attempt == 1;
  if (is_first) course_ = job::Course::of(owner_.job, course_.scripts_leave_container);
  const Result<job::JobPlan> plan = plan_program();
  if (!plan) return handle({EventKind::not_started, enforce(job::blame_for_plan(plan.error()))});
  // A job that a restarted daemon did not know of would run twice.
  if (const Result<> saved = owner_.save(); !saved)
    return handle({EventKind::not_started, enforce(job::blame_node(saved.error()))});
  if (is_first) share_shadow();
  assign_cpus(owner_.table.cpus_of(owner_.slot));
  spec_ = plan->final_spec(site_);
  spec_->guard.cpus = cpus_;
  spec_->attempt = course_.attempt;
  spec_->survival = course_.survival(owner_.job);
  if (spec_->survival != guard::Survival()) life_.may_have_survivors = true;
  if (streams_ && course_.program == job::Course::Program::main) {
    if (const Result<> lent = streams_->lend(supervision_->command(), *spec_); !lent)
      return handle({EventKind::not_started, enforce(job::blame_node(lent.error()))});
    life_.owes_streams = true;
  }
  if (is_first || streams_) park_services();
  seen_.phase = guard::Phase::ready;
  supervision_->command().start_job(*spec_);
  if (frozen_ == true) supervision_->command().suspend();
}

void Activation::announce_start() {
  const guard::JobStatus& current = supervision_->status();
  const bool is_news = std::exchange(spec_, std::nullopt).has_value();
  owner_.table.advertise_figures(owner_.slot);  // for its JobPid
  if (is_news && course_.attempt > 1) return;   // the shadow knows of one start
  if (is_news) {
    run_update_hook();
    log::info("{}: started as {} {}", label(), current.account,
              current.cpus.empty() ? "without pinning" : "on CPUs " + allocation().cpus.to_string());
    ++owner_.table.status().counters.job_starts;
  }
  if (!current.cpus.empty() && !current.movable) owner_.table.set_movable(owner_.slot, false);
  if (shadow_)
    shadow_->announce_start(owner_.job.contains("AllowedExecuteDuration") ? kAnnouncementDelay
                                                                          : loop::Duration());
  keep_in_touch();
}

// The submit host does not say whether it removes, holds or vacates a job. Like HTCondor, we take it for the
// first.
void Activation::send_signal() {
  const job::KillSignals signals = job::kill_signals(owner_.job);
  const policy::Cause cause = life_.fate.stopped_because.cause;
  const bool by_submit_host = cause == policy::Cause::deactivated || cause == policy::Cause::released;
  set_frozen(false);
  supervision_->command().signal(life_.fate.failure ? signals.hold
                                 : by_submit_host   ? signals.remove
                                                    : signals.vacate);
}

void Activation::send_output() {
  const bool is_final = life_.fate.stop == job::Stop::none || life_.fate.wants_final_output;
  const job::JobEnd end{is_final ? job::JobEnd::Cause::exited : job::JobEnd::Cause::evicted,
                        status()->wait_status, status()->pid};
  output_result_ = {};
  job::TransferOptions options = output_options(owner_.services, allocation(), owner_.job);
  if (!job::needs_output_task(owner_.job, site_, end, options)) return handle({EventKind::output_done});
  if (supervision_->is_gone())
    return handle({EventKind::failed, job::blame_for_lost_supervisor().sentence()});
  run_transfer(
      [this, end, kept = std::move(options)](const job::TransferPeer& peer) {
        return job::output_task(owner_.job, site_, end, manifest_, peer, kept);
      },
      [this](job::WorkerReport report) { on_output(std::move(report)); });
}

void Activation::on_output(job::WorkerReport report) {
  if (report.outcome == job::WorkerReport::Outcome::done) {
    output_result_ = std::move(report.update);
    if (report.connected) shadow_->note_transfer(pool::LastTransfer::output);
    return handle({EventKind::output_done});
  }
  if (shadow_ && !report.update.empty()) shadow_->update(report.update);
  const loop::Clock::time_point now = loop::Clock::now();
  output_first_cut_ = output_first_cut_.value_or(now);
  const bool lease_is_over =
      now - *output_first_cut_ >=
      (shadow_has_dropped_key_ ? kLongestOutputPause : std::chrono::seconds(owner_.lease));
  if (const std::optional<job::Verdict> verdict =
          job::blame_for_output(report, lease_is_over, circumstances()))
    return handle({EventKind::failed, enforce(*verdict)});
  log::warning("{}: {}; trying again", label(), report.failure.reason);
  if (site_.transfers_files) shadow_->note_transfer(pool::LastTransfer::unknown);
  handle({EventKind::output_cut});
}

void Activation::report_exit() {
  const int wait_status = life_.has_exited ? status()->wait_status : 0;
  classad::Ad update = latest_update();
  update.update(output_result_);
  if (!life_.has_exited) update.erase("JobState");
  connect_services(nullptr);
  pool::ExitReason reason = pool::ExitReason::exited;
  if (life_.fate.stop != job::Stop::none) {
    reason = pool::ExitReason::evicted;
    life_.fate.stopped_because.publish(update);
  } else {
    if (WIFSIGNALED(wait_status) && WCOREDUMP(wait_status)) reason = pool::ExitReason::core_dumped;
    update.set("ToE", classad::Expr(ticket_of_execution(*status())));
    owner_.health.note_success();
  }
  shadow_->report_exit(wait_status, reason, std::move(update), [this] { handle({EventKind::reported}); });
}

void Activation::report_failure() {
  if (life_.has_exited) shadow_->update(latest_update());
  connect_services(nullptr);
  const job::Hold& failure = *life_.fate.failure;
  shadow_->report_failure(
      {failure.reason, failure.code, failure.subcode, owner_.table.builder().full_name(owner_.slot.name)},
      [this] { handle({EventKind::reported}); });
}

void Activation::send_update() {
  if (life_.stage != job::Life::Stage::running) return;
  run_update_hook();
  if (shadow_) shadow_->update(latest_update());
}

void Activation::run_transfer(std::function<job::WorkerTask(const job::TransferPeer&)> make_task,
                              WorkerCall::Done done) {
  if (!site_.transfers_files) return run_worker(make_task({}), std::move(done));
  auto begin = [this, task = task_->lifetime.watch(), make = std::move(make_task),
                then = std::move(done)](const wire::SharedSession& session) {
    if (!task) return;
    run_worker(make({owner_.job.string("TransferSocket").value_or(""),
                     owner_.job.string("TransferKey").value_or(""), session}),
               then);
  };
  if (!credentials_) return shadow_->transfer(std::move(begin));
  // A token may have run out while the daemon or the shadow was away.
  credentials_->when_fresh([this, task = task_->lifetime.watch(), begin] {
    if (task) shadow_->transfer(begin);
  });
}

void Activation::run_worker(const job::WorkerTask& task, WorkerCall::Done done) {
  std::optional<guard::Guard> guard;
  if (task.may_run_own_plugin())
    guard = node::make_guard(owner_.services.node, allocation(), owner_.job, false);
  task_->worker = std::make_unique<WorkerCall>(
      owner_.services.loop, *supervision_, task, guard, label(),
      [this, kind = task.kind, then = std::move(done)](job::WorkerReport report) {
        task_->worker.reset();
        count_transfer(kind, report.bytes);
        then(std::move(report));
      });
}

job::Hold Activation::enforce(const job::Verdict& verdict) {
  if (!life_.fate.failure) blamed_ = verdict.party;
  // Or the schedd would send the next job, or the same one, straight into the same trouble.
  if (verdict.party == job::Party::node || verdict.party == job::Party::unknown_user) {
    owner_.slot.state.retire({verdict.hold.reason, policy::Cause::node_fault}, true);
    owner_.table.touch(owner_.slot, Change::urgent);
  }
  return owner_.health.enforce(verdict, owner_.job, allocation());
}

job::Circumstances Activation::circumstances(bool sandbox_was_measured) const {
  struct stat info {};
  return {
      .all_need_account =
          account_.kind != job::Account::Kind::owner &&
          job::needs_shared_account(account_options(owner_.services.node.settings, allocation())),
      .runs_in_place = !site_.transfers_files,
      .has_wrapper =
          course_.program == job::Course::Program::main && job::features::has_wrapper(job_settings()),
      .sandbox_is_gone = !sandbox_was_measured && stat(site_.sandbox.c_str(), &info) != 0 && errno == ENOENT,
      .sandbox = site_.sandbox,
      .sandbox_forbids_programs = spec_ && spec_->executable.starts_with(site_.sandbox) &&
                                  supervision_->status().failure.code == EACCES &&
                                  forbids_programs(site_.sandbox)};
}

// A job keeps the container runtimes that it began with: a new daemon has none until their trials are over.
Result<job::JobPlan> Activation::make_plan(const classad::Ad& job) {
  const classad::Ad& proved = owner_.table.status().runtimes;
  std::optional<classad::Ad> as_it_was;
  if (!runtimes_.empty() && runtimes_ != proved) {
    as_it_was = owner_.table.ad(owner_.slot);
    for (const auto& [name, value] : proved) as_it_was->erase(name);
    as_it_was->update(runtimes_);
  }
  job::JobPlan plan = TRY(
      owner_.services.features.plan({job, as_it_was ? *as_it_was : owner_.table.ad(owner_.slot), allocation(),
                                     site_, supervision_ ? supervision_->status().home : owner_.home}));
  if (plan.spec.container && runtimes_.empty()) runtimes_ = proved;
  return plan;
}

classad::Ad Activation::latest_update() const {
  classad::Ad update = chirp_ ? chirp_->delayed_attributes() : classad::Ad();
  if (status() != nullptr) update.update(shadow_update(*status()));
  update.update(owner_.table.use().of_job(owner_.slot));
  for (const char* name : {"PreExitBySignal", "PreExitCode", "PreExitSignal", "PostExitBySignal",
                           "PostExitCode", "PostExitSignal"}) {
    if (const classad::Expr* value = owner_.job.find(name)) update.set(name, *value);
  }
  update.update(assignments());
  return update;
}

classad::Ad Activation::starter_ad() const {
  const config::Settings& settings = owner_.services.node.settings;
  classad::Ad ad = attributes_for_execute_event(owner_.table.ad(owner_.slot), owner_.job);
  ad.set("StarterIpAddr", owner_.table.status().address);
  ad.set("Name", owner_.table.builder().full_name(owner_.slot.name));
  ad.set("Machine", settings.pool.full_hostname);
  ad.set("UidDomain", settings.jobs.uid_domain);
  ad.set("FileSystemDomain", settings.jobs.filesystem_domain);
  ad.set("CondorScratchDir", site_.sandbox);
  if (job::shares_common_input(owner_.job)) ad.set("CondorVersion", job::version_for_common_input());
  // Its files do not outlast the connection, and the cluster's next jobs wait while it tries.
  if (owner_.job.boolean("IsTransferShadow") == true) ad.set("HasReconnect", false);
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

}  // namespace startd::daemon
