// What shadow, supervisor and claim say, as events of the job's life. activation_effects.cpp has the answers.
#include "agent/daemon/claims/activation.h"

#include <algorithm>

#include "agent/daemon/claims/job_report.h"
#include "agent/daemon/claims/job_setup.h"
#include "agent/node/job_guard.h"
#include "probes/base/log.h"
#include "slots/settings/transforms.h"

namespace startd::daemon {
namespace {

// A job may move several times in a burst, and each report costs the submit host something.
constexpr std::chrono::milliseconds kMoveReportDelay{500};

}  // namespace

Activation::Activation(Owner owner, Shadow shadow) : Activation(std::move(owner)) {
  shadow_ip_ = shadow.ip;
  attach(std::move(shadow.link));
  shadow_->get_job([this, ip = shadow.ip, is_local = shadow.is_local](classad::Ad job) {
    on_job(std::move(job), ip, is_local);
  });
  keep_in_touch();
}

Result<std::unique_ptr<Activation>> Activation::restore(Owner owner, ActivationRecord record) {
  auto self = std::make_unique<Activation>(std::move(owner));
  const bool is_deferred = record.course.starts_at > 0;
  self->life_ = is_deferred ? job::restored_deferral() : job::restored_life(std::move(record.fate));
  self->life_.is_suspended =
      !is_deferred && self->owner_.slot.state.activity() == policy::Activity::suspended;
  self->supervisor_id_ = std::move(record.supervisor);
  self->site_ = std::move(record.site);
  self->manifest_ = std::move(record.manifest);
  self->course_ = record.course;
  self->runtimes_ = std::move(record.runtimes);
  self->hook_keyword_ = std::move(record.hook_keyword);
  self->life_.may_have_survivors =
      !is_deferred &&
      (self->course_.attempt > 1 || self->course_.survival(self->owner_.job) != guard::Survival());
  self->life_.is_past_main = self->course_.program == job::Course::Program::post;
  self->life_.owes_exit_hook = !self->hook_keyword_.empty();
  Result<std::unique_ptr<Supervision>> found =
      Supervision::reconnect(self->owner_.services, self->supervisor_id_, self->supervisor_events());
  if (!found && !self->life_.is_suspended) return found.error();
  if (!found) {
    self->carry_out(job::Effect::await_shadow);
    self->handle({EventKind::supervisor_lost, job::blame_for_lost_supervisor().sentence()});
    return self;
  }
  self->supervision_ = *std::move(found);
  self->make_credentials();
  self->watch_disk();
  if (is_deferred) {
    self->keep_in_touch();
  } else {
    self->frozen_ = true;  // unknown: this makes the first set_frozen(false) count
  }
  // The claim says nothing more on that during an eviction.
  if (self->life_.fate.stop == job::Stop::graceful && !self->life_.is_suspended) self->set_frozen(false);
  self->cpus_.own = self->allocation().cpus;
  self->cpus_.numa_node = self->owner_.table.cpus_of(self->owner_.slot).numa_node;
  self->supervision_->command().set_cpus(self->cpus_);
  if (self->life_.is_suspended) self->supervision_->command().suspend();
  for (const job::Effect effect : job::effects_of_restoring(self->life_)) self->carry_out(effect);
  return self;
}

std::optional<ActivationRecord> Activation::record() const {
  if (!life_.is_worth_storing() && !life_.waits_for_its_time()) return std::nullopt;
  return ActivationRecord{supervisor_id_, site_, manifest_, life_.fate, course_, hook_keyword_, runtimes_};
}

// An effect may raise the next event at once. That one waits until all effects of this one are carried out.
void Activation::handle(job::Event event, std::string reason) {
  events_.emplace_back(std::move(event), std::move(reason));
  if (events_.size() > 1) return;
  for (; !events_.empty(); events_.pop_front()) {
    const job::Life before = life_;
    const std::vector<job::Effect> effects = job::advance(life_, events_.front().first);
    log_changes(before, events_.front().second);
    const bool was_undecided = !life_.fate.failure && life_.fate.stop == job::Stop::none &&
                               before.stage != job::Life::Stage::reporting;
    // Without a reason, an earlier daemon has reported it.
    if (was_undecided && life_.shadow == job::Life::Shadow::gone && before.shadow != life_.shadow &&
        !events_.front().second.empty())
      given_up_ = events_.front().second;
    for (const job::Effect effect : effects) carry_out(effect);
  }
}

void Activation::log_changes(const job::Life& before, const std::string& reason) const {
  const job::Fate& fate = life_.fate;
  if (fate.failure && !before.fate.failure) {
    log::warning("{}: {}: {}", label(), fate.failure->code != 0 ? "held" : "returned to its queue",
                 fate.failure->reason);
  } else if (fate.stop != before.fate.stop) {
    log::info("{}: {}: {}", label(), fate.stop == job::Stop::kill ? "killed" : "evicted", reason);
  }
  if (life_.shadow == before.shadow || reason.empty()) return;
  if (life_.shadow == job::Life::Shadow::awaited) {
    log::warning("{}: {}; waiting up to {} s for it", label(), reason, owner_.lease);
  } else if (life_.shadow == job::Life::Shadow::gone && before.stage != job::Life::Stage::reporting) {
    log::warning("{}: given up: {}", label(), reason);
  }
}

void Activation::stop(job::Event::Order order, std::optional<job::Hold> hold) {
  std::string reason = order.why.reason;
  handle({EventKind::stop_ordered, std::move(hold), std::move(order)}, std::move(reason));
}

void Activation::attach(std::unique_ptr<pool::ShadowLink> link) {
  link->wait_at_least(std::chrono::seconds(owner_.lease));
  shadow_ = std::make_unique<ShadowSession>(
      owner_.services.loop, std::move(link),
      ShadowSession::Events{
          .answered = owner_.shadow_answered,
          .refused =
              [this](const Error& why) {
                handle({EventKind::failed, job::Hold{.reason = "the shadow refused a call: " + why.message}});
              },
          .lost =
              [this](const Error& why) {
                handle({EventKind::shadow_lost}, fmt::format("lost its shadow ({})", why.message));
              }});
  reconnect_limit_ = {};
  connect_services(&shadow_->link());
  if (life_.was_started && site_.transfers_files) shadow_->note_transfer(pool::LastTransfer::unknown);
}

// A shadow that sees its connection close reconnects, but takes no files afterwards: it has dropped its
// transfer key (remoteresource.cpp, 23.9.6 and 25.7.2). So the connection has to outlive this daemon.
void Activation::share_shadow() {
  if (!supervision_ || !shadow_) return;
  Result<std::vector<Fd>> shared = shadow_->link().share();
  const Result<> parked = shared ? supervision_->park(*std::move(shared)) : shared.error();
  if (parked) return;
  log::warning("{}: a restart would lose its shadow: {}", label(), parked.error().message);
  supervision_->clear_parked();
}

void Activation::resume_shadow() {
  std::vector<Fd> kept = supervision_->fetch_parked();
  if (life_.shadow != job::Life::Shadow::awaited) return;
  Result<std::unique_ptr<pool::ShadowLink>> link =
      pool::ShadowLink::resume(owner_.services.loop, std::move(kept));
  if (!link && link.error().code == EALREADY) return abandon("");  // it has been reported
  if (!link) {
    log::warning("{}: lost its shadow ({}); waiting up to {} s for it", label(), link.error().message,
                 owner_.lease);
    return handle({EventKind::shadow_lost}, "lost its shadow: " + link.error().message);
  }
  log::info("{}: taken over, with the connection to its shadow", label());
  attach(*std::move(link));
  handle({EventKind::shadow_back});
}

void Activation::reconnect(std::unique_ptr<pool::ShadowLink> link, const classad::Ad& shadow) {
  log::info("{}: its shadow has reconnected", label());
  if (chirp_) chirp_->forget_files();
  if (course_.attempt > 1) spec_.reset();  // or this shadow would not hear that the job runs
  attach(std::move(link));
  shadow_has_dropped_key_ = shadow.string("TransferKey") == owner_.job.string("TransferKey");  // see above
  for (const char* name : {"ShadowIpAddr", "ShadowVersion", "TransferSocket", "TransferKey"}) {
    if (const classad::Expr* value = shadow.find(name)) owner_.job.set(name, *value);
  }
  (void)owner_.save();
  share_shadow();
  output_first_cut_.reset();
  handle({EventKind::shadow_back});
  if (shadow_has_dropped_key_ && site_.transfers_files && !life_.was_started)
    handle({EventKind::failed, job::Hold{.reason = "its shadow has reconnected, and would take no output"}});
  send_update();
}

void Activation::on_job(classad::Ad job, const wire::Ip& ip, bool is_local) {
  owner_.job = std::move(job);
  course_.scripts_leave_container =
      job::has_scripts_and_own_container(owner_.job) && could_run_bare(owner_.job);
  if (const Result<> done = config::apply_transforms(*owner_.services.node.settings.config, owner_.job);
      !done)
    return handle({EventKind::failed, enforce(job::blame_for_plan(done.error()))});
  const job::AccountOptions options = account_options(owner_.services.node.settings, allocation());
  const auto choose_account = [this, options, is_local](const std::string& host) {
    account_ = job::choose_account(owner_.job, {host, is_local}, options);
    handle({EventKind::described});
  };
  if (!job::account_depends_on_host_name(owner_.job, is_local, options)) return choose_account("");
  owner_.host_names.find(ip, task_->lifetime.watch(), choose_account);
}

Supervision::Events Activation::supervisor_events() {
  return {.status_changed = [this] { on_status(); }, .gone = [this] { on_supervisor_lost(); }};
}

void Activation::on_status() {
  const guard::JobStatus& current = supervision_->status();
  const guard::Phase before = std::exchange(seen_.phase, current.phase);
  while (seen_.notes.size() < current.notes.size())
    log::warning("{}: {}", label(), seen_.notes.emplace_back(current.notes[seen_.notes.size()]));
  owner_.table.check_settled();
  if (disk_watch_) disk_watch_->on_status();
  const bool has_memory = current.phase == guard::Phase::running || current.phase == guard::Phase::suspended;
  owner_.table.set_portable(owner_.slot, has_memory ? current.portable_mib : node::unmeasured_portable_mib());
  const bool was_restored = life_.stage == job::Life::Stage::restored;
  const bool resumes_deferral = life_.is_deferred && life_.is_restored;
  if ((was_restored || resumes_deferral) && before == guard::Phase::preparing) {
    resume_services();
    resume_shadow();
    if (life_.waits_for_its_time()) await_start_time();
  }
  // The job has had that signal too, so its end may come before we have heard of our own.
  if (current.is_told_to_end && !is_over())
    stop({job::Stop::graceful, {"the node is shutting down", policy::Cause::shutdown}}, std::nullopt);
  if (is_over()) return;
  if (course_.attempt > 1 && current.attempt < course_.attempt) {
    seen_.phase = guard::Phase::ready;
    if (life_.stage == job::Life::Stage::restored) resume_course(current);
    return;
  }

  switch (current.phase) {
    case guard::Phase::preparing: return;
    case guard::Phase::ready:
      if (life_.stage == job::Life::Stage::placing) await_cpus();
      // A start that is under way, such as a container's, goes on: the program may begin at any moment.
      if (!was_restored || current.attempt >= course_.attempt) return;
      abandon("the daemon stopped before the job could start");
      return handle({EventKind::not_started});
    case guard::Phase::failed:
      if (before == current.phase) return;
      // HTCondor counts this as a start, and expressions such as `NumJobStarts < 3` rely on that.
      if (current.failed_step == guard::StartStep::exec && shadow_ && !circumstances().has_wrapper)
        shadow_->announce_start({});
      return handle({EventKind::not_started,
                     enforce(job::blame_for_start(current, spec_ ? &*spec_ : nullptr, circumstances()))});
    case guard::Phase::running:
    case guard::Phase::suspended: {
      const bool is_news = before != current.phase && life_.stage == job::Life::Stage::running;
      update_is_due_ = update_is_due_ || is_news;
      on_usage(current);
      handle({current.phase == guard::Phase::running ? EventKind::seen_running : EventKind::seen_suspended});
      if (std::exchange(update_is_due_, false)) send_update();
      return;
    }
    case guard::Phase::exited:
      if (before != current.phase) return on_program_end(current);
      if (life_.has_exited) on_usage(current);
      return;
  }
}

void Activation::on_usage(const guard::JobStatus& current) {
  status_ = course_.whole(current);
  owner_.job.update(shadow_update(*status_));
  owner_.job.update(owner_.table.use().of_job(owner_.slot));
  if (chirp_ && (chirped_job_ || !chirp_->delayed_attributes().empty()))
    chirped_job_ =
        std::make_unique<classad::Ad>(job::chirp::with_delayed(owner_.job, chirp_->delayed_attributes()));
  owner_.health.brake().note_use(owner_.slot, status_->usage);
  const bool warns = current.oversubscribed && !std::exchange(seen_.oversubscribed, true);
  // An eviction may have waited for the first status of a restored job.
  const bool matters = warns || life_.stage == job::Life::Stage::restored;
  owner_.table.touch(owner_.slot, matters ? Change::routine : Change::unadvertised);
  if (!warns) return;
  update_is_due_ = true;
  log::warning("{}: {}", label(),
               guard::oversubscription_advice(current.usage, static_cast<int>(allocation().resources.cpus)));
}

void Activation::on_supervisor_lost() {
  owner_.table.check_settled();
  handle({EventKind::supervisor_lost, job::blame_for_lost_supervisor().sentence()},
         "its supervisor has died");
}

// A shadow counts the lease from our last call, and does not reconnect once it is over.
void Activation::keep_in_touch() {
  const config::TimingSettings& timing = owner_.services.node.settings.timing;
  const auto within_lease = [this](policy::Seconds wanted) {
    return std::chrono::seconds(std::min(wanted, std::max<policy::Seconds>(owner_.lease / 3, 1)));
  };
  const std::chrono::seconds interval = within_lease(timing.starter_update_interval);
  const bool is_running = life_.stage == job::Life::Stage::running;
  contact_timer_ = loop::Timer(owner_.services.loop,
                               is_running ? within_lease(timing.starter_initial_update_interval) : interval,
                               [this, interval] {
                                 contact_timer_.restart(interval);
                                 update_is_due_ = life_.stage == job::Life::Stage::running;
                                 if (update_is_due_) return sample();
                                 if (shadow_ && life_.stage != job::Life::Stage::reporting) shadow_->ping();
                               });
}

void Activation::set_frozen(bool frozen) {
  if (std::exchange(frozen_, frozen).value_or(false) == frozen || !life_.may_have_processes()) return;
  frozen ? supervision_->command().suspend() : supervision_->command().resume();
}

void Activation::assign_cpus(const guard::CpuAssignment& cpus) {
  if (!life_.may_have_processes()) return;
  guard::CpuAssignment next = cpus;
  if (!node::may_borrow(owner_.services.node.settings, owner_.job, owner_.services.jobs_can_be_moved))
    next.borrowed = {};
  if (next == cpus_) return;
  if (next.own != cpus_.own && !move_timer_.pending())
    move_timer_ = loop::Timer(owner_.services.loop, kMoveReportDelay, [this] { publish_move(); });
  cpus_ = std::move(next);
  supervision_->command().set_cpus(cpus_);
}

void Activation::publish_move() {
  if (!life_.may_have_processes()) return;
  if (status() == nullptr) return move_timer_.restart(kMoveReportDelay);  // the job is still starting
  owner_.job.update(assignments());
  send_update();
  run_worker(job::refresh_ads_task(owner_.job, owner_.table.ad(owner_.slot), site_),
             [](const job::WorkerReport&) {});
}

void Activation::sample() {
  if (life_.may_have_processes() && supervision_->job_is_alive()) supervision_->command().sample();
}

const guard::JobStatus* Activation::status() const { return status_ ? &*status_ : nullptr; }

}  // namespace startd::daemon
