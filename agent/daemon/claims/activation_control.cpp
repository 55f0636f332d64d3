// What can interrupt a job: evictions, moves, failures, a lost shadow, a restart of the daemon.
#include "agent/daemon/claims/activation.h"
#include "agent/daemon/claims/job_report.h"
#include "agent/node/job_guard.h"
#include "probes/base/log.h"

namespace startd::daemon {
namespace {

// A job may move several times in a burst, and each report costs the submit host something.
constexpr std::chrono::milliseconds kMoveReportDelay{500};

}  // namespace

void Activation::stop(Stop how, const policy::Eviction& why, std::optional<job::Hold> hold) {
  if (over_ || reported_ || how <= stop_) return;
  // A job that has ended by itself keeps its result, unless there is no time left to deliver it.
  const bool may_have_ended = seen_phase_ == guard::Phase::exited || just_restored_;
  if (may_have_ended && stop_ == Stop::none && how == Stop::graceful) return;
  log::info("{}: {}: {}", label(),
            hold                ? "held"
            : how == Stop::kill ? "killed"
                                : "evicted",
            hold ? hold->reason : why.reason);
  if (stop_ == Stop::none) stopped_because_ = why;
  stop_ = how;
  const int signal = hold ? job::kill_signals(owner_.job).hold : job::kill_signals(owner_.job).vacate;
  if (hold && !failure_) failure_ = std::move(hold);
  if (how == Stop::kill && !shadow_) return abandon(why.reason);

  if (started_) {
    // Stored first, or a restarted daemon would take death by our signal for the job's own result.
    (void)owner_.save();
    set_frozen(false);
    how == Stop::kill ? supervision_->command().kill() : supervision_->command().signal(signal);
  }
  if (!started_ || how == Stop::kill) worker_.reset();
  if (!started_ || wrapping_up_) wrap_up();
}

void Activation::expect_no_reconnect() {
  may_reconnect_ = false;
  // A report that crossed this on its way is awaited. A shadow that cannot answer it tries to reconnect.
  if (!shadow_) abandon("its shadow has gone");
}

void Activation::abandon(const std::string& reason) {
  if (over_ || std::exchange(abandoned_, true)) return wrap_up();
  if (!reported_) log::warning("{}: given up: {}", label(), reason);
  drop_shadow();
  worker_.reset();
  if (started_) {
    (void)owner_.save();
    supervision_->command().kill();
  }
  wrap_up();
}

void Activation::fail(job::Hold failure) {
  if (over_ || reported_ || failure_) return wrap_up();
  log::warning("{}: {}: {}", label(), failure.code != 0 ? "held" : "returned to its queue", failure.reason);
  failure_ = std::move(failure);
  worker_.reset();
  retry_timer_ = {};
  if (started_) {
    (void)owner_.save();
    supervision_->command().kill();
  }
  wrap_up();
}

void Activation::blame_job(job::Hold hold) {
  const std::optional<std::string> fault = fault_of_sandbox(site_.sandbox);
  fault ? blame_node(*fault) : fail(std::move(hold));
}

void Activation::blame_node(const std::string& fault) {
  owner_.table.report_fault(fault);
  give_back(fault);
}

void Activation::set_frozen(bool frozen) {
  if (std::exchange(frozen_, frozen).value_or(false) == frozen || !started_ || over_) return;
  frozen ? supervision_->command().suspend() : supervision_->command().resume();
}

void Activation::assign_cpus(const guard::CpuAssignment& cpus) {
  if (!started_ || over_) return;
  guard::CpuAssignment next = cpus;
  if (!node::may_borrow(owner_.services.node.settings, owner_.job, owner_.services.jobs_can_be_moved))
    next.borrowed = {};
  if (next == cpus_) return;
  if (next.own != cpus_.own && !move_timer_.pending()) {
    move_timer_ = loop::Timer(owner_.services.loop, kMoveReportDelay, [this] { publish_move(); });
  }
  cpus_ = std::move(next);
  supervision_->command().set_cpus(cpus_);
}

void Activation::publish_move() {
  if (wrapping_up_ || over_) return;
  if (status() == nullptr) return move_timer_.restart(kMoveReportDelay);  // the job is still starting
  owner_.job.update(assignments());
  send_update();
  run_worker(job::refresh_ads_task(owner_.job, owner_.table.ad(owner_.slot), site_),
             [](const job::WorkerReport&) {});
}

void Activation::sample() {
  if (started_ && supervision_->job_is_alive()) supervision_->command().sample();
}

void Activation::attach(std::unique_ptr<pool::ShadowLink> link) {
  shadow_ = std::move(link);
  shadow_->on_closed([this](const Error& why) { on_shadow_lost(why); });
}

// A shadow that sees its connection close reconnects, but takes no files afterwards: it has dropped its
// transfer key (remoteresource.cpp, 23.9.6 and 25.7.2). So the connection has to outlive this daemon.
void Activation::share_shadow() {
  Result<std::vector<Fd>> shared = shadow_->share();
  const Result<> parked = shared ? supervision_->park(*std::move(shared)) : shared.error();
  if (parked) return;
  log::warning("{}: a restart would lose its shadow: {}", label(), parked.error().message);
  supervision_->clear_parked();
}

void Activation::resume_shadow() {
  std::vector<Fd> kept = supervision_->fetch_parked();
  if (shadow_ || abandoned_) return;
  Result<std::unique_ptr<pool::ShadowLink>> link =
      pool::ShadowLink::resume(owner_.services.loop, std::move(kept));
  if (!link && link.error().code == EALREADY) {
    reported_ = true;
    return abandon(link.error().message);
  }
  if (!link) return on_shadow_lost(link.error());
  log::info("{}: taken over, with the connection to its shadow", label());
  attach(*std::move(link));
  reconnect_limit_ = {};
  if (!site_.transfers_files) return;
  unsettled_transfer_ = pool::LastTransfer::unknown;
  open_transfer_session();
}

void Activation::drop_shadow() {
  shadow_.reset();
  if (started_) supervision_->clear_parked();
}

void Activation::on_shadow_lost(const Error& why) {
  drop_shadow();
  if (!started_ || !may_reconnect_ || stop_ == Stop::kill || supervision_->is_gone())
    return abandon("lost its shadow: " + why.message);
  log::warning("{}: lost its shadow ({}); waiting up to {} s for it", label(), why.message, owner_.lease);
  transfer_session_.reset();
  if (wrapping_up_) worker_.reset();
  reported_ = false;
  await_shadow();
}

void Activation::await_shadow() {
  reconnect_limit_ = loop::Timer(owner_.services.loop, std::chrono::seconds(owner_.lease),
                                 [this] { abandon("its shadow did not return within the lease"); });
}

void Activation::reconnect(std::unique_ptr<pool::ShadowLink> link, const classad::Ad& shadow) {
  log::info("{}: its shadow has reconnected", label());
  attach(std::move(link));
  for (const char* name : {"ShadowIpAddr", "ShadowVersion", "TransferSocket", "TransferKey"}) {
    if (const classad::Expr* value = shadow.find(name)) owner_.job.set(name, *value);
  }
  (void)owner_.save();
  share_shadow();
  reconnect_limit_ = {};
  retry_timer_ = {};
  transfer_session_.reset();
  if (wrapping_up_) worker_.reset();
  reported_ = false;
  output_attempts_ = 0;
  awaits_transfer_end_ = false;
  if (site_.transfers_files) unsettled_transfer_ = pool::LastTransfer::unknown;
  // The new shadow may not know where the files went.
  output_result_.reset();
  if (status() != nullptr) {
    shadow_->begin_execution();
    send_update();
  }
  if (site_.transfers_files) return open_transfer_session();
  if (wrapping_up_) wrap_up();
}

Supervision::Events Activation::supervisor_events() {
  return {.status_changed = [this] { on_status(); }, .gone = [this] { on_supervisor_lost(); }};
}

void Activation::on_supervisor_lost() {
  owner_.table.check_settled();
  if (over_) return;
  if (!output_result_) give_back(kSupervisorDied);
  if (!shadow_) abandon("its supervisor has died");
}

std::optional<Fields> Activation::to_fields() const {
  if (!started_ || over_ || abandoned_) return std::nullopt;
  Fields fields;
  fields.add("supervisor", supervision_->id())
      .add("sandbox", site_.sandbox)
      .add_flag("transfers_files", site_.transfers_files)
      .add("manifest", manifest_)
      .add_integer("stop", static_cast<int>(stop_))
      .add("stop_reason", stopped_because_.reason)
      .add_integer("stop_cause", static_cast<int>(stopped_because_.cause))
      .add_flag("may_reconnect", may_reconnect_);
  if (failure_) {
    fields.add("failure", failure_->reason);
    fields.add_integer("failure_code", failure_->code).add_integer("failure_subcode", failure_->subcode);
  }
  return fields;
}

Result<std::unique_ptr<Activation>> Activation::restore(Owner owner, const Fields& fields) {
  auto self = std::make_unique<Activation>(std::move(owner));
  Services& services = self->owner_.services;
  self->supervision_ =
      TRY(Supervision::reconnect(services, fields.text("supervisor"), self->supervisor_events()));
  self->started_ = true;
  self->just_restored_ = true;
  self->frozen_ = true;  // unknown: this makes the first set_frozen(false) count
  self->site_ = {fields.text("sandbox"), fields.flag("transfers_files")};
  self->manifest_ = fields.text("manifest");
  self->stop_ = static_cast<Stop>(std::clamp<std::int64_t>(fields.integer("stop").value_or(0), 0, 2));
  self->stopped_because_ = {fields.text("stop_reason"), policy::stored_cause(fields.integer("stop_cause"))};
  self->may_reconnect_ = fields.flag("may_reconnect");
  if (fields.has("failure")) {
    self->failure_ = {static_cast<int>(fields.integer("failure_code").value_or(0)),
                      static_cast<int>(fields.integer("failure_subcode").value_or(0)),
                      fields.text("failure")};
  }
  self->cpus_.own = self->allocation().cpus;
  self->supervision_->command().set_cpus(self->cpus_);
  if (self->owner_.slot.state.activity() == policy::Activity::suspended)
    self->supervision_->command().suspend();
  // The last daemon may have died between storing this and acting on it.
  if (self->stop_ == Stop::kill || (self->failure_ && self->stop_ == Stop::none))
    self->supervision_->command().kill();
  self->await_shadow();
  return self;
}

}  // namespace startd::daemon
