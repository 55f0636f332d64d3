#include "agent/daemon/control/local_run.h"

#include <csignal>

#include "agent/daemon/claims/job_report.h"
#include "agent/daemon/clock.h"
#include "agent/daemon/control/control_protocol.h"
#include "agent/guard/process.h"
#include "agent/guard/process_stat.h"
#include "agent/node/job_guard.h"
#include "agent/root/supervisor/protocol.h"
#include "probes/base/field_list.h"
#include "probes/base/log.h"
#include "probes/base/user_name.h"

namespace startd::daemon {
namespace {

// An adopted job depends on its `agent run`, not on the daemon.
constexpr int kEndlessLease = INT32_MAX;

struct StoredRun {
  Fields request;
  std::string supervisor;
  uid_t uid = 0;
  std::string user;
  pid_t pid = 0;
  std::string process_stamp;
};

constexpr auto kStoredRunFields = [](auto& run, auto& field) {
  field("request", run.request);
  field("supervisor", run.supervisor);
  field("uid", run.uid);
  field("user", run.user);
  field("pid", run.pid);
  field("process_stamp", run.process_stamp);
};

// When the process started. Empty if it cannot be seen.
std::string stamp_of_process(pid_t pid) {
  const guard::ProcessStat stat = guard::ProcessStat::of_process(pid);
  return stat.state() != '\0' ? std::to_string(stat.number(guard::ProcessStat::Field::start_time)) : "";
}

}  // namespace

LocalRun::LocalRun(Services& services, SlotTable& table, Slot& slot, local::RunRequest request, pid_t pid)
    : services_(services),
      table_(table),
      slot_(slot),
      request_(std::move(request)),
      pid_(pid),
      process_stamp_(stamp_of_process(pid)),
      job_(local::local_job_ad(request_)) {}

void LocalRun::begin(Services& services, SlotTable& table, Slot& slot, std::unique_ptr<Caller> caller,
                     local::RunRequest request, bool can_adopt) {
  auto owned = std::make_unique<LocalRun>(services, table, slot, std::move(request), caller->identity.pid);
  LocalRun* run = owned.get();
  run->offers_adoption_ = can_adopt && caller->identity.uid != 0;
  run->caller_ = std::move(caller);
  run->caller_->on_message = [run](const Fields& step) { run->on_step(step); };
  run->caller_->on_closed = [run] {
    run->caller_.reset();
    // A supervisor sees the client's death for itself, and tells us when the job is gone.
    if (!run->supervision_ || run->supervision_->is_gone()) run->end();
  };
  slot.tenant = std::move(owned);
  slot.state.begin_claim(now().uptime, false);
  slot.state.begin_job(table.situation(slot));
  // Until it is known to be safe.
  table.set_movable(slot, false);
  table.touch(slot, Change::urgent);
  run->save();
  table.when_settled(run->lifetime_.watch(), [run] { run->grant(); });
}

void LocalRun::grant() {
  if (!slot_.state.has_job()) return;
  slots::Allocation allocation = *table_.manager().find(slot_.name);
  allocation.movable = local::local_slot_request(services_.node.settings, request_).movable;
  const local::SlotGrant granted =
      local::local_slot_grant(services_.node, table_.manager(), allocation, request_);
  guard_ = granted.guard;
  send(control::message(control::kGranted,
                        control::encode(granted).add_flag("offers_adoption", offers_adoption_)));
}

void LocalRun::on_step(const Fields& step) {
  const std::string kind = control::kind_of(step);
  const Result<guard::JobStatus> status = control::status_in(step);
  if (kind == control::kAdopt) adopt(step);
  if (kind == control::kStarted && status && !started_) on_started(*status);
  if (kind == control::kSampled && status && started_ && !supervision_) {
    status_ = *status;
    table_.set_portable(slot_, status->portable_mib);
    table_.touch(slot_, Change::unadvertised);
  }
  if (kind == control::kMoved && unanswered_moves_ > 0) --unanswered_moves_;
  table_.check_settled();
  if (kind != control::kRelease) return;
  releasing_ = true;
  if (supervision_ && supervision_->job_is_alive()) return supervision_->command().kill();
  if (!supervision_ && status) status_ = *status;
  if (supervision_ && status && status_) status_->wait_status = status->wait_status;
  end();
}

void LocalRun::adopt(const Fields& step) {
  if (offers_adoption_ && !supervision_) {
    const root::Adoption adoption{static_cast<pid_t>(step.integer("pid").value_or(0)),
                                  static_cast<pid_t>(step.integer("parent").value_or(0)),
                                  caller_->identity.uid};
    const root::LaunchRequest request{
        .id = Supervision::fresh_id(slot_.name), .lease_seconds = kEndlessLease, .adoption = adoption};
    supervision_ = Supervision::start(services_, request, supervisor_events()).value_or(nullptr);
    adopting_ = supervision_ != nullptr;
  }
  if (!adopting_) return send(control::message(control::kAdopted));
  guard_.movable = guard_.movable && step.flag("movable");
  save();
  supervision_->command().start_job({.guard = guard_});
}

void LocalRun::on_started(const guard::JobStatus& status) {
  started_ = true;
  ++table_.status().counters.job_starts;
  log::info("{}: local job of {} started on CPUs {}", slot_.name, request_.user, guard_.cpus.own.to_string());
  const bool is_safe = status.movable || !guard_.pin;
  table_.set_movable(slot_, is_safe && local::local_slot_request(services_.node.settings, request_).movable);
  if (!supervision_) table_.set_portable(slot_, status.portable_mib);
  assign_cpus(table_.cpus_of(slot_));
  follow_state();
}

Supervision::Events LocalRun::supervisor_events() {
  return {.status_changed = [this] { on_supervisor_status(); }, .gone = [this] { on_supervisor_gone(); }};
}

void LocalRun::on_supervisor_status() {
  const guard::JobStatus& current = supervision_->status();
  table_.check_settled();
  if (current.phase == guard::Phase::preparing || current.phase == guard::Phase::ready) return;
  if (current.phase == guard::Phase::failed) {
    log::warning("{}: cannot confine the local job: {}", slot_.name, current.failure.message);
    supervision_->finish();
    return on_supervisor_gone();
  }
  if (std::exchange(adopting_, false))
    send(control::message(control::kAdopted)
             .add_flag("done", true)
             .add_flag("hides_devices", current.hides_devices));
  status_ = current;
  table_.set_portable(slot_, current.portable_mib);
  table_.touch(slot_, Change::unadvertised);
  if (current.phase == guard::Phase::exited && (releasing_ || !caller_)) end();
}

void LocalRun::on_supervisor_gone() {
  table_.check_settled();
  if (std::exchange(adopting_, false)) {
    supervision_.reset();
    return send(control::message(control::kAdopted));
  }
  if (releasing_ || !caller_) end();
}

void LocalRun::end() {
  if (!slot_.state.has_job()) return;
  const Fields released = control::message(control::kReleased);
  send(supervision_ && status_ ? control::with_status(released, *status_) : released);
  const bool is_only_a_sample = !supervision_ && !releasing_;
  if (status_ && !is_only_a_sample) {
    const job::Ending ending =
        job::ending_of(*status_, last_signal_ != 0 ? &slot_.state.eviction() : nullptr);
    services_.job_ended(history_entry(slot_, table_.ad(slot_), &*status_, job_, ending), ending);
  }
  if (started_) log::info("{}: local job of {} ended", slot_.name, request_.user);
  process_watch_ = {};
  slot_.state.kill(now().uptime, {"the job has ended"});
  slot_.state.end_job(now().uptime);
  table_.touch(slot_, Change::urgent);
}

void LocalRun::send(const Fields& event) {
  if (caller_) caller_->channel.send(event);
}

void LocalRun::publish(classad::Ad& slot_ad) const {
  const std::string user = fmt::format("{}@{}", request_.user, services_.node.settings.jobs.uid_domain);
  slot_ad.set("RemoteUser", user);
  slot_ad.set("RemoteOwner", user);
  slot_ad.set("IsLocalJob", true);
  slot_ad.set("LocalJobPid", pid_);
  if (status_) slot_ad.update(usage_attributes(*status_));
}

void LocalRun::describe(classad::Ad& slot_ad) const {
  if (status_) slot_ad.update(present_use(*status_));
}

void LocalRun::follow_state() {
  if (slot_.state.state() != policy::State::preempting || !slot_.state.has_job()) return;
  const bool is_killing = slot_.state.activity() == policy::Activity::killing;
  if (!caller_ && !supervision_) return is_killing && table_.status().stopping ? give_up() : void();
  // A client that was stopped while it waited may never start its job, so nobody waits for that one to end.
  const int signal = is_killing || !started_ ? SIGKILL : SIGTERM;
  if (std::exchange(last_signal_, signal) == signal) return;
  log::info("{}: ending the local job of {}: {}", slot_.name, request_.user, slot_.state.eviction().reason);
  send(control::message(control::kSignal)
           .add_integer("number", supervision_ ? 0 : signal)
           .add("reason", slot_.state.eviction().reason));
  if (supervision_)
    signal == SIGKILL ? supervision_->command().kill() : supervision_->command().signal(signal);
  if (!started_) end();
}

// The daemon's account cannot signal the job. Its record stays, so that the next daemon keeps its CPUs.
void LocalRun::give_up() {
  log::warning("{}: cannot end the local job of {}, which is not connected to this daemon; its pid is {}",
               slot_.name, request_.user, pid_);
  is_left_running_ = true;
  slot_.state.end_job(now().uptime);
}

void LocalRun::assign_cpus(const guard::CpuAssignment& cpus) {
  if (!started_) return;
  guard::CpuAssignment next = cpus;
  if (!node::may_borrow(services_.node.settings, job_, request_.can_be_movable)) next.borrowed = {};
  if (next == guard_.cpus) return;
  if (std::exchange(guard_.cpus, next).own != next.own) save();
  if (supervision_) supervision_->command().set_cpus(next);
  // A client that has been stopped would otherwise pile up messages here.
  if (!caller_ || (caller_->channel.has_unsent() && supervision_)) return;
  ++unanswered_moves_;
  send(control::message(control::kCpus, guard::encode(next)));
}

bool LocalRun::has_settled() const {
  if (!started_) return guard_.cpus.borrowed.empty();
  return supervision_ ? supervision_->caught_up() : !caller_ || unanswered_moves_ == 0;
}

void LocalRun::sample() {
  if (supervision_ && supervision_->job_is_alive()) supervision_->command().sample();
}

double LocalRun::load() const { return status_ ? load_of(*status_) : request_.cpus; }

void LocalRun::leave() {
  if (supervision_) supervision_->finish();
  if (!is_left_running_) services_.records.remove(slot_.name);
}

void LocalRun::save() {
  const StoredRun stored{
      control::encode(request_), supervisor_id(), request_.uid, request_.user, pid_, process_stamp_};
  FieldWriter record{table_.record_of(slot_).add("kind", "local")};
  kStoredRunFields(stored, record);
  if (const Result<> saved = services_.records.save(slot_.name, record.fields); !saved)
    log::error("{}: {}", slot_.name, saved.error().message);
}

Result<> LocalRun::restore(Services& services, SlotTable& table, const Fields& record) {
  const StoredRun stored = TRY(read_fields<StoredRun>(record, kStoredRunFields));
  local::RunRequest request = TRY(control::decode_run_request(stored.request));
  request.uid = stored.uid;
  request.user = stored.user;
  Slot& slot = *TRY(table.restore(record));
  auto owned = std::make_unique<LocalRun>(services, table, slot, std::move(request), stored.pid);
  LocalRun& run = *owned;
  slot.tenant = std::move(owned);
  run.started_ = true;
  if (!stored.supervisor.empty())
    run.supervision_ =
        Supervision::reconnect(services, stored.supervisor, run.supervisor_events()).value_or(nullptr);
  if (run.supervision_) return {};
  table.set_movable(slot, false);
  if (run.process_stamp_ == stored.process_stamp) run.watch_process();
  if (!run.process_) run.end();
  return {};
}

Result<> LocalRun::hold_for(Services& services, SlotTable& table, const local::RunningJob& job, uid_t owner) {
  slots::Allocation held = job.slot;
  held.movable = false;
  while (held.is_dynamic() && table.manager().find(held.name) != nullptr)
    held.name = fmt::format("slot{}_{}", held.slot_id, ++held.dynamic_id);
  const slots::SlotSpec* spec = table.manager().spec_of(fmt::format("slot{}", held.slot_id));
  if (spec == nullptr || spec->partitionable != held.is_dynamic() || !spec->cpus.includes(held.cpus))
    return fail("it has other slots than the daemon");
  Slot& slot = *TRY(table.restore(held, policy::SlotState(now().uptime)));

  local::RunRequest request{.cpus = static_cast<int>(held.resources.cpus),
                            .command = job.command,
                            .uid = owner,
                            .user = user_name(owner).value_or(std::to_string(owner)),
                            .can_be_movable = false};
  auto owned = std::make_unique<LocalRun>(services, table, slot, std::move(request), job.pid);
  LocalRun& run = *owned;
  slot.tenant = std::move(owned);
  slot.state.begin_claim(now().uptime, false);
  slot.state.begin_job(table.situation(slot));
  table.touch_all(Change::urgent);
  log::info("{}: keeps CPUs {} for a local job that started without the daemon", slot.name,
            held.cpus.to_string());
  run.watch_process();
  if (!run.process_) run.end();
  return {};
}

void LocalRun::watch_process() {
  process_ = guard::open_pidfd(pid_).value_or({});
  if (process_)
    process_watch_ = loop::IoWatch(services_.loop, process_.get(), {.readable = true},
                                   [this](loop::IoWatch::Events) { end(); });
}

}  // namespace startd::daemon
