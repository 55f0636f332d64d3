#include "agent/root/supervisor/supervisor.h"

#include <malloc.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>

#include "agent/guard/cleanup.h"
#include "agent/guard/process.h"
#include "agent/root/supervisor/adoption.h"
#include "agent/root/supervisor/allocation_desk.h"
#include "agent/root/supervisor/cache_clerk.h"
#include "agent/root/supervisor/daemon_link.h"
#include "agent/root/supervisor/disk_meter.h"
#include "agent/root/supervisor/execution_context.h"
#include "agent/root/supervisor/helper_desk.h"
#include "agent/root/supervisor/job_network.h"
#include "agent/root/supervisor/job_record.h"
#include "agent/root/supervisor/protocol.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::root {
namespace {

// A start mostly takes less. Then one status tells of the command and of its outcome.
constexpr double kQuietStartSeconds = 0.02;
// A batch system signals one process after another, and may come to the job before it comes to us.
constexpr double kSignalRoundSeconds = 1;

bool is_end_by_sigterm(int wait_status) {
  return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGTERM
                                  : WEXITSTATUS(wait_status) == 128 + SIGTERM;
}

class Supervisor {
 public:
  Supervisor(const SupervisorSetup& setup, ExecutionContext& context, int signals,
             const Assignment& assignment, DaemonLink& link)
      : setup_(setup), context_(context), signals_(signals), assignment_(assignment), link_(link) {}

  Result<> run() {
    if (!setup_.note.empty()) guard::add_note(status_, setup_.note);
    const Result<> prepared =
        assignment_.request.adoption ? prepare_adoption() : context_.prepare(assignment_, status_);
    status_.phase = prepared ? guard::Phase::ready : guard::Phase::failed;
    if (!prepared) status_.failure = prepared.error();
    link_.renew_lease();  // a slow directory service is not the daemon's silence
    while (!finishing_ || job_has_processes()) {
      report();
      clear_after_processes();
      wait();
      // A stop of the whole machine must not look like the job's own end, so it is read first.
      read_signals();
      read_commands();
      accept_daemon();
      advance();
    }
    return clean_up();
  }

  // Anything out of the ordinary ends the series.
  bool may_take_another() const {
    return !setup_.series_key.empty() && status_.phase == guard::Phase::exited && released_;
  }

 private:
  Result<> prepare_adoption() {
    adoptee_ = TRY(verify_adoption(*assignment_.request.adoption));
    status_.uid = assignment_.request.adoption->uid;
    return {};
  }

  // Nobody is left to end a pause that an earlier daemon asked for.
  void end_pause() {
    if (job_) job_->set_paused(false);
  }

  void accept_daemon() {
    if (listener_ready_ && link_.accept(assignment_.listener.get(), setup_.policy.daemon_uid)) end_pause();
  }

  // Without our record, no other daemon can ever find us.
  void look_for_daemon() {
    const double now = guard::monotonic_seconds();
    if (finishing_ || now < link_.next_look()) return;
    struct stat record {};
    const bool is_forgotten =
        !link_.is_connected() && fstat(assignment_.record.get(), &record) == 0 && record.st_nlink == 0;
    if (link_.lease_is_over(now) || is_forgotten) finish();
  }

  bool is_starting_quietly() const {
    return status_.phase == guard::Phase::ready && guard::monotonic_seconds() < quiet_until_;
  }
  bool awaits_own_signal() const {
    return status_.phase == guard::Phase::exited && !status_.is_told_to_end &&
           guard::monotonic_seconds() < signal_due_;
  }
  bool job_is_alive() const { return job_ && !job_->over(); }
  bool job_has_processes() const { return job_ && job_->has_processes(); }

  void wait() {
    std::vector<pollfd> fds = job_ ? job_->watched() : std::vector<pollfd>();
    if (!finishing_) fds.insert(fds.end(), {link_.watched(), {adoptee_.parent.get(), POLLIN, 0}});
    fds.push_back({signals_, POLLIN, 0});
    fds.push_back({assignment_.listener.get(), POLLIN, 0});
    const double report_due = holds_report_ ? std::max(quiet_until_, signal_due_) : HUGE_VAL;
    const double look_due = finishing_ ? HUGE_VAL : link_.next_look();
    const double deadline = std::min({look_due, report_due, disk_.deadline(), allocations_.deadline(),
                                      job_ ? job_->deadline() : HUGE_VAL});
    poll(fds.data(), fds.size(), guard::milliseconds_until(deadline));
    listener_ready_ = fds.back().revents != 0;
  }

  void read_signals() {
    while (const int number = guard::next_signal(signals_)) {
      if (number != SIGTERM) continue;
      if (link_.is_connected() && setup_.policy.leaves_sigterm_to_daemon) {
        if (job_is_alive() || awaits_own_signal()) status_.is_told_to_end = true;
        link_.status_changed();
      } else {
        released_ = false;
        finish();
      }
    }
    while (const std::optional<guard::EndedChild> child = guard::reap_child()) {
      const bool was_worker = context_.worker().reaped(child->pid);
      if (!was_worker && job_) job_->child_ended(*child);
      if (was_worker && job_is_alive()) malloc_trim(0);  // from now on we mostly wait
      helpers_.child_ended(child->pid);
      spare_worker();
    }
  }

  void read_commands() {
    while (link_.is_connected() && !finishing_) {
      std::optional<ChannelMessage> message = link_.receive();
      if (!link_.is_connected()) end_pause();
      if (!message) return;
      obey(*message);
      link_.acknowledge(message->fields);
    }
  }

  void obey(ChannelMessage& message) {
    const Fields& fields = message.fields;
    const std::string command = fields.text("command");
    const auto number = [&](std::string_view name) {
      return static_cast<int>(std::clamp<std::int64_t>(fields.integer(name).value_or(0), 0, INT32_MAX));
    };
    if (command == "start_worker" && message.fds.size() == 1) start_worker(std::move(message.fds[0]), fields);
    if (message.fds.size() == 1) {
      if (command == "start_helper")
        helpers_.start(std::move(message.fds[0]), fields.flag("guest"), fields.flag("last"));
      if (command == "lend_stream" && number("number") <= STDERR_FILENO)
        lent_streams_[number("number")] = std::move(message.fds[0]);
      if (command == "serve_cache") serve_cache(std::move(message.fds[0]), fields.text("owner"));
      if (command == "keep_more") link_.keep_more(std::move(message.fds[0]));
      if (command == "lend_socket") lend_socket_of_job(std::move(message.fds[0]));
    }
    if (command == "start_job") start_job(fields);
    if (command == "sample") disk_.refresh();
    if (command == "survey_disk")
      disk_.survey(fields.integer("survey").value_or(0), fields.integer("keep_free").value_or(0));
    if (command == "grant_disk") allocations_.grant(fields.integer("wish").value_or(0));
    if (command == "discard") {
      stop_worker();
      disk_.discard();
    }
    if (command == "keep") link_.keep(std::move(message.fds));
    if (command == "finish") {
      released_ = true;
      finish();
    }
    if ((command == "kill" || command == "discard") && job_has_processes()) job_->kill();
    if (!job_is_alive()) return;
    if (command == "signal") job_->signal(number("number"));
    if (command == "suspend" || command == "resume") job_->set_suspended(command == "suspend");
    if (command == "pause") job_->set_paused(fields.flag("paused"));
    if (command == "set_cpus") job_->set_cpus(guard::decode_cpus(fields).value_or({}));
    if (command == "sample") job_->sample();
  }

  void start_worker(Fd socket, const Fields& fields) {
    const Sandbox* sandbox = context_.sandbox();
    if (sandbox == nullptr) return;
    worker_has_outlived_job_ = job_ && job_->over();
    const Result<> started = start_worker_in(*sandbox, std::move(socket), fields);
    spare_worker();
    if (started) return;
    guard::add_note(status_, "cannot transfer files: " + started.error().message);
    link_.status_changed();
  }

  Result<> start_worker_in(const Sandbox& sandbox, Fd socket, const Fields& fields) {
    std::optional<Confinement> confinement;
    if (fields.has("confined_like")) {
      clear_after_processes();
      if (job_is_alive() || has_cgroup_) return fail("the job's cgroup is still in use");
      const guard::JobSpec spec = TRY(guard::decode_spec(TRY(Fields::decode(fields.text("confined_like")))));
      confinement.emplace(Confinement{setup_.cgroups, assignment_.tag, spec.guard});
    }
    return context_.worker().start(std::move(socket), context_.user(), sandbox.path(), confinement);
  }

  // Whoever can reach a download could change what later jobs get.
  void serve_cache(Fd socket, const std::string& owner) {
    const Sandbox* sandbox = context_.sandbox();
    const LaunchRequest& request = assignment_.request;
    const std::int64_t limit = setup_.policy.containers.image_cache_bytes;
    if (sandbox == nullptr || job_ || !setup_.keeps_owners_apart || limit <= 0) return;
    const Result<> started =
        fork_cache_clerk(std::move(socket), sandbox->parent.get(),
                         fmt::format("{}\n{}", request.shared_account ? "" : request.account, owner),
                         {limit, request.promised_disk_bytes});
    if (!started) guard::add_note(status_, "cannot use the cache: " + started.error().message);
  }

  // If there is none to lend, that socket closes.
  void lend_socket_of_job(Fd over) {
    Result<> lent = context_.make_network();
    if (lent) lent = lend_socket(context_.network(), std::move(over));
    if (lent) return;
    guard::add_note(status_, lent.error().message);
    link_.status_changed();
  }

  void stop_worker() {
    context_.worker().stop();
    spare_worker();
  }

  void spare_worker() {
    if (job_) job_->spare(context_.worker().pid());
  }

  void start_job(const Fields& fields) {
    const Result<guard::JobSpec> spec = guard::decode_spec(fields);
    const bool may_start = job_ ? context_.sandbox() != nullptr && status_.phase == guard::Phase::exited
                                : status_.phase == guard::Phase::ready;
    if (!may_start || (spec && job_ && spec->attempt <= status_.attempt)) return;
    clear_after_processes();
    std::optional<guard::GuardedJob::Legacy> legacy = job_ ? job_->bequeath() : std::nullopt;
    job_.emplace(spec ? spec->guard : guard::Guard(), status_);
    const bool inherits = legacy.has_value();
    if (inherits) job_->inherit(*std::move(legacy));
    spare_worker();
    if (!spec) return job_->fail({guard::StartStep::request, spec.error()});
    status_.attempt = spec->attempt;
    quiet_until_ = guard::monotonic_seconds() + kQuietStartSeconds;
    if (const Result<> started = launch(*spec, inherits); !started)
      job_->fail({guard::StartStep::confine, started.error()});
  }

  Result<> make_cgroup() {
    TRY(context_.worker().end_confinement());
    spare_worker();
    has_cgroup_ = true;
    TRY(job_->make_cgroup(setup_.cgroups, assignment_.tag));
    return job_->delegate_cgroup(assignment_.request.adoption ? assignment_.request.adoption->uid
                                                              : context_.user().account.uid);
  }

  Result<> launch(const guard::JobSpec& spec, bool joins_survivors) {
    if (!spec.guard.hidden_devices.empty()) may_hide_devices_ = true;
    if (!joins_survivors) TRY(make_cgroup());
    job_->let_survive(spec.survival);
    if (assignment_.request.adoption)
      return job_->adopt(assignment_.request.adoption->pid, std::move(adoptee_.process));
    context_.set_cpu_view(*job_);
    const LentStreams streams(std::exchange(lent_streams_, {}));
    status_.pid = TRY(context_.fork_job(*job_, spec));
    TRY(job_->pin());
    job_->let_go();
    return {};
  }

  void advance() {
    look_for_daemon();
    if (is_readable(adoptee_.parent.get())) finish();
    if (job_ && job_->advance()) {
      link_.status_changed();
      if (job_->over() && !finishing_) {
        if (setup_.policy.leaves_sigterm_to_daemon && is_end_by_sigterm(status_.wait_status))
          signal_due_ = guard::monotonic_seconds() + kSignalRoundSeconds;
        disk_.job_ended();
        context_.worker().job_took(status_.usage.wall_seconds);
        (void)write_all(assignment_.record.get(), Fields().add("exit", encode(status_).encode()).encode());
      }
    }
    if (!job_has_processes() && !finishing_) helpers_.start_postponed();
    if (disk_.advance()) link_.status_changed();
    if (allocations_.advance(link_.is_connected())) link_.status_changed();
  }

  void report() {
    // The news of an exit waits for the last measure of the sandbox.
    holds_report_ = is_starting_quietly() || awaits_own_signal() || (disk_.is_measuring() && !job_is_alive());
    if (!holds_report_ && !finishing_) link_.report(status_);
  }

  // The link stays open but silent. Its end then tells the daemon that all is clean.
  void finish() {
    finishing_ = true;
    link_.keep({});
    if (!context_.worker().is_idle()) stop_worker();
    if (job_) job_->kill();
  }

  void clear_after_processes() {
    if (job_has_processes()) return;
    helpers_.clear_after_guests();
    if (has_cgroup_)
      has_cgroup_ = !guard::remove_job_groups(
          guard::cleanup_record(setup_.cgroups, assignment_.tag, may_hide_devices_));
  }

  Result<> clean_up() {
    clear_after_processes();
    disk_.stop();
    // One that has done no task since may have been stopped or harmed by the job.
    TRY(context_.clear(may_take_another() && worker_has_outlived_job_ && !helpers_.has_started_any()));
    if (has_cgroup_) return fail("cannot remove the job's cgroup");
    remove_job_record(setup_.jobs_folder, assignment_.request.id);
    return {};
  }

  const SupervisorSetup& setup_;
  ExecutionContext& context_;
  int signals_;
  const Assignment& assignment_;
  DaemonLink& link_;
  guard::JobStatus status_;

  bool listener_ready_ = false;
  double quiet_until_ = 0;
  double signal_due_ = 0;
  bool holds_report_ = false;
  bool finishing_ = false;
  bool released_ = false;  // by the daemon's command
  std::array<Fd, 3> lent_streams_;

  Adoptee adoptee_;
  bool has_cgroup_ = false;
  bool may_hide_devices_ = false;
  bool worker_has_outlived_job_ = false;
  std::optional<guard::GuardedJob> job_;
  DiskMeter disk_{context_, job_, status_};
  AllocationDesk allocations_{context_, job_, status_.disk_wish};
  HelperDesk helpers_{setup_, context_, job_, status_};
};

}  // namespace

Result<Sequel> supervise_job(const SupervisorSetup& setup, ExecutionContext& context, int signals,
                             const Assignment& job, DaemonLink& link) {
  Supervisor supervisor(setup, context, signals, job, link);
  TRY(supervisor.run());
  return supervisor.may_take_another() ? Sequel::possible : Sequel::none;
}

}  // namespace startd::root
