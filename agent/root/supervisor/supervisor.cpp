#include "agent/root/supervisor/supervisor.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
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
#include "agent/root/supervisor/cache_clerk.h"
#include "agent/root/supervisor/disk_meter.h"
#include "agent/root/supervisor/execution_context.h"
#include "agent/root/supervisor/helper_process.h"
#include "agent/root/supervisor/job_network.h"
#include "agent/root/supervisor/job_record.h"
#include "agent/root/supervisor/pacing.h"
#include "agent/root/supervisor/protocol.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/text.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

// A start mostly takes less. Then one status tells of the command and of its outcome.
constexpr double kQuietStartSeconds = 0.02;
// Holds all that exec() takes, even as arguments of one letter.
constexpr std::size_t kMaxCommandBytes = std::size_t{64} << 20;

class Supervisor {
 public:
  Supervisor(const SupervisorSetup& setup, ExecutionContext& context, int signals, Assignment& assignment)
      : setup_(setup), context_(context), signals_(signals), assignment_(assignment) {
    connect(Channel(std::move(assignment.link)));
  }

  Result<> run() {
    if (!setup_.note.empty()) guard::add_note(status_, setup_.note);
    const Result<> prepared =
        assignment_.request.adoption ? prepare_adoption() : context_.prepare(assignment_, status_);
    status_.phase = prepared ? guard::Phase::ready : guard::Phase::failed;
    if (!prepared) status_.failure = prepared.error();
    lease_.connected(guard::monotonic_seconds());  // a slow directory service is not the daemon's silence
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

  void connect(Channel daemon) {
    link_ = std::move(daemon);
    link_->limit_incoming(kMaxCommandBytes);
    if (job_) job_->set_paused(false);
    acknowledged_ = 0;
    changed_ = true;
    owes_kept_ = true;
    lease_.connected(guard::monotonic_seconds());
  }

  void accept_daemon() {
    if (!listener_ready_) return;
    Channel caller(accept_unix(assignment_.listener.get()));
    const Result<PeerCredentials> peer = caller.peer();
    if (peer && (peer->uid == setup_.policy.daemon_uid || peer->uid == privileges().uid)) {
      connect(std::move(caller));
    }
  }

  // A daemon shows that it is well by reading what we send. Without our record, no other can ever find us.
  void look_for_daemon() {
    const double now = guard::monotonic_seconds();
    if (finishing_ || now < lease_.next_look()) return;
    int unread = 0;
    if (link_) ioctl(link_->fd(), SIOCOUTQ, &unread);
    const bool was_read = link_ && !link_->has_unsent() && unread == 0;
    lease_.looked(now, was_read);
    if (was_read) changed_ = true;
    struct stat record {};
    const bool is_forgotten = !link_ && fstat(assignment_.record.get(), &record) == 0 && record.st_nlink == 0;
    if (lease_.is_over(now) || is_forgotten) finish();
  }

  bool is_starting_quietly() const {
    return status_.phase == guard::Phase::ready && guard::monotonic_seconds() < quiet_until_;
  }
  bool job_is_alive() const { return job_ && !job_->over(); }
  bool job_has_processes() const { return job_ && job_->has_processes(); }

  void wait() {
    std::vector<pollfd> fds = job_ ? job_->watched() : std::vector<pollfd>();
    if (link_ && !finishing_)
      fds.push_back({link_->fd(), static_cast<short>(link_->has_unsent() ? POLLIN | POLLOUT : POLLIN), 0});
    if (!finishing_) fds.push_back({adoptee_.parent.get(), POLLIN, 0});
    fds.push_back({signals_, POLLIN, 0});
    fds.push_back({assignment_.listener.get(), POLLIN, 0});
    const double report_due = holds_report_ ? quiet_until_ : HUGE_VAL;
    const double look_due = finishing_ ? HUGE_VAL : lease_.next_look();
    const double deadline =
        std::min({look_due, report_due, disk_.deadline(), job_ ? job_->deadline() : HUGE_VAL});
    poll(fds.data(), fds.size(), guard::milliseconds_until(deadline));
    listener_ready_ = fds.back().revents != 0;
  }

  void read_signals() {
    while (const int number = guard::next_signal(signals_)) {
      if (number != SIGTERM || (link_ && setup_.policy.leaves_sigterm_to_daemon)) continue;
      released_ = false;
      finish();
    }
    while (const std::optional<guard::EndedChild> child = guard::reap_child()) {
      if (!context_.worker().reaped(child->pid) && job_) job_->child_ended(*child);
      if (child->pid == last_helper_) {
        last_helper_ = 0;
        answer_for_last_helper();
      }
      spare_worker();
    }
  }

  void read_commands() {
    while (link_ && !finishing_) {
      Result<std::optional<ChannelMessage>> message = link_->receive();
      if (!message) {
        link_.reset();
        if (job_) job_->set_paused(false);
        lease_.disconnected(guard::monotonic_seconds());
      }
      if (!message || !*message) return;
      obey(**message);
      if (const std::optional<std::int64_t> sequence = (*message)->fields.integer("sequence")) {
        acknowledged_ = *sequence;
        changed_ = true;
      }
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
        start_helper(std::move(message.fds[0]), fields.flag("guest"), fields.flag("last"));
      if (command == "lend_stream" && number("number") <= STDERR_FILENO)
        lent_streams_[number("number")] = std::move(message.fds[0]);
      if (command == "serve_cache") serve_cache(std::move(message.fds[0]), fields.text("owner"));
      if (command == "keep_more") more_kept_ = std::move(message.fds[0]);
      if (command == "lend_socket") lend_socket_of_job(std::move(message.fds[0]));
    }
    if (command == "start_job") start_job(fields);
    if (command == "sample") disk_.refresh();
    if (command == "survey_disk")
      disk_.survey(fields.integer("survey").value_or(0), fields.integer("keep_free").value_or(0));
    if (command == "discard") {
      stop_worker();
      disk_.discard();
    }
    if (command == "keep") kept_ = std::move(message.fds);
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
    changed_ = true;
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

  // If none can start, its socket closes.
  void start_helper(Fd socket, bool is_guest, bool is_last) {
    const Sandbox* sandbox = context_.sandbox();
    if (sandbox == nullptr || (is_guest && status_.phase != guard::Phase::running)) return;
    if (is_last && last_helper_) {
      awaits_last_helper_.emplace(std::move(socket));
      return answer_for_last_helper();
    }
    // It would be killed with the job's survivors.
    if (is_last && job_has_processes()) {
      postponed_last_helper_ = std::move(socket);
      return;
    }
    had_helpers_ = true;
    const Result<> started = in_network(is_guest ? context_.network() : -1, [&]() -> Result<> {
      const pid_t pid = TRY(fork_helper(setup_.worker, std::move(socket), context_.user(),
                                        is_guest ? std::optional(expect_guest(*sandbox)) : std::nullopt));
      if (is_last) last_helper_ = pid;
      return {};
    });
    if (!started) guard::add_note(status_, "cannot start a helper: " + started.error().message);
  }

  Host expect_guest(const Sandbox& sandbox) {
    had_guests_ = true;
    if (context_.has_mounts()) {
      const Result<> given = give_login_shell(context_.user().account, sandbox, setup_.policy.jobs_folder);
      if (!given) guard::add_note(status_, given.error().message);
    }
    // A mask would narrow a cpuset after a move.
    const bool has_cpuset = status_.enforcement != guard::Enforcement::affinity && !status_.cpus.empty();
    return {*job_, sandbox, context_.has_mounts(),
            has_cpuset ? CpuSet() : guard::affinity_of(job_->main_pid()).value_or(status_.cpus)};
  }

  void answer_for_last_helper() {
    if (last_helper_ != 0 || !awaits_last_helper_) return;
    (void)awaits_last_helper_->send(Fields().add_integer("wait_status", 0));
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
    changed_ = true;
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
      changed_ = true;
      if (job_->over() && !finishing_) {
        disk_.job_ended();
        (void)write_all(assignment_.record.get(), Fields().add("exit", encode(status_).encode()).encode());
      }
    }
    if (postponed_last_helper_ && !job_has_processes() && !finishing_)
      start_helper(std::exchange(postponed_last_helper_, {}), false, true);
    if (disk_.advance()) changed_ = true;
  }

  // A daemon that does not read gets only the newest status, once it does.
  void report() {
    // The news of an exit waits for the last measure of the sandbox.
    holds_report_ = is_starting_quietly() || (disk_.is_measuring() && !job_is_alive());
    if (holds_report_ || !link_ || finishing_ || !link_->flush() || link_->has_unsent() ||
        !std::exchange(changed_, false))
      return;
    std::vector<Fd> copies;
    Fields fields = encode(status_);
    if (std::exchange(owes_kept_, false)) {
      for (const Fd& fd : kept_) copies.push_back(Fd::copy_of(fd.get()));
      if (more_kept_) copies.push_back(Fd::copy_of(more_kept_.get()));
      fields.add_flag("kept_more", static_cast<bool>(more_kept_));
    }
    (void)link_->send(fields.add_integer("acknowledged", acknowledged_).add_list("obeys", kLaterCommands),
                      std::move(copies));
  }

  // The link stays open but silent. Its end then tells the daemon that all is clean.
  void finish() {
    finishing_ = true;
    kept_.clear();
    if (!context_.worker().is_idle()) stop_worker();
    if (job_) job_->kill();
  }

  void clear_after_processes() {
    if (job_has_processes()) return;
    if (std::exchange(had_guests_, false)) remove_ssh_folders(*context_.sandbox());
    if (has_cgroup_)
      has_cgroup_ = !guard::remove_job_groups(
          guard::cleanup_record(setup_.cgroups, assignment_.tag, may_hide_devices_));
  }

  Result<> clean_up() {
    clear_after_processes();
    disk_.stop();
    // One that has done no task since may have been stopped or harmed by the job.
    TRY(context_.clear(may_take_another() && worker_has_outlived_job_ && !had_helpers_));
    if (has_cgroup_) return fail("cannot remove the job's cgroup");
    remove_job_record(setup_.jobs_folder, assignment_.request.id);
    return {};
  }

  const SupervisorSetup& setup_;
  ExecutionContext& context_;
  int signals_;
  Assignment& assignment_;
  guard::JobStatus status_;

  std::optional<Channel> link_;
  std::int64_t acknowledged_ = 0;
  DaemonLease lease_{static_cast<double>(std::max(assignment_.request.lease_seconds, 1))};
  bool listener_ready_ = false;
  bool changed_ = true;
  double quiet_until_ = 0;
  bool holds_report_ = false;
  bool finishing_ = false;
  bool released_ = false;  // by the daemon's command
  std::vector<Fd> kept_;
  Fd more_kept_;
  bool owes_kept_ = false;
  std::array<Fd, 3> lent_streams_;
  bool had_helpers_ = false;
  bool had_guests_ = false;
  std::optional<pid_t> last_helper_;  // 0 once it has ended
  std::optional<Channel> awaits_last_helper_;
  Fd postponed_last_helper_;

  Adoptee adoptee_;
  bool has_cgroup_ = false;
  bool may_hide_devices_ = false;
  bool worker_has_outlived_job_ = false;
  std::optional<guard::GuardedJob> job_;
  DiskMeter disk_{context_, job_, status_};
};

std::optional<Assignment> await_assignment(Channel& keeper) {
  guard::set_process_title("startd-idle", "");
  std::optional<ChannelMessage> work = await_more_work(keeper);
  if (!work) return std::nullopt;
  Result<LaunchRequest> request = decode_request(work->fields);
  std::vector<Fd>& fds = work->fds;
  if (!request || fds.size() != 3) _exit(EXIT_FAILURE);
  return Assignment{*std::move(request), work->fields.text("tag"), std::move(fds[0]), std::move(fds[1]),
                    std::move(fds[2])};
}

// It reports as idle before the job's link closes, so whoever waits for that finds it.
Result<std::optional<Channel>> supervise_one(const SupervisorSetup& setup, ExecutionContext& context,
                                             int signals, Assignment job) {
  guard::set_process_title("startd-job", job.request.id);
  Supervisor supervisor(setup, context, signals, job);
  TRY(supervisor.run());
  if (!supervisor.may_take_another() || !context.renew()) return std::nullopt;
  Result<Channel> keeper = report_idle(setup.idle_supervisors, setup.series_key);
  return keeper ? std::optional(*std::move(keeper)) : std::nullopt;
}

Result<> supervise_series(const SupervisorSetup& setup, std::optional<Assignment> job) {
  const Fd signals = TRY(guard::watch_signals({SIGCHLD, SIGTERM}));
  ExecutionContext context(setup);
  while (job) {
    std::optional<Channel> keeper = TRY(supervise_one(setup, context, signals.get(), *std::move(job)));
    job = keeper ? await_assignment(*keeper) : std::nullopt;
    // A signal from before a job came is not meant for it.
    while (guard::next_signal(signals.get()) != 0) {
    }
  }
  return context.clear(false);
}

}  // namespace

void supervise(const SupervisorSetup& setup, Assignment job) {
  setsid();
  log::set_sink({});
  guard::leave_descriptors_behind(
      {setup.jobs_folder, setup.idle_supervisors, job.record.get(), job.listener.get(), job.link.get()});
  guard::reset_signals();
  for (const int number : {SIGHUP, SIGINT, SIGPIPE}) (void)std::signal(number, SIG_IGN);
  guard::set_oom_score(-1000);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  umask(022);
  _exit(chdir("/") == 0 && supervise_series(setup, std::move(job)) ? EXIT_SUCCESS : EXIT_FAILURE);
}

bool hand_over(Channel& idle_supervisor, const Assignment& job) {
  return hand_over_work(idle_supervisor, encode(job.request).add("tag", job.tag),
                        {job.record.get(), job.listener.get(), job.link.get()});
}

}  // namespace startd::root
