#include "agent/launch/supervisor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>

#include "agent/launch/adoption.h"
#include "agent/launch/job_record.h"
#include "agent/launch/pool_process.h"
#include "agent/launch/process.h"
#include "agent/launch/protocol.h"
#include "agent/launch/traces.h"
#include "agent/launch/tree_walk.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/text.h"

namespace startd::launch {
namespace {

// Commands wait for at most this many entries of a sandbox being measured.
constexpr int kEntriesPerTurn = 1000;
constexpr std::size_t kMaxCommandBytes = std::size_t{16} << 20;

class Supervisor {
 public:
  explicit Supervisor(SupervisorSetup setup) : setup_(std::move(setup)) {
    connect(Channel(std::move(setup_.link)));
  }

  Result<> run() {
    signals_ = TRY(watch_signals({SIGCHLD, SIGTERM}));
    if (!setup_.note.empty()) add_note(status_, setup_.note);
    const Result<> prepared = setup_.request.adoption ? prepare_adoption() : prepare_sandbox();
    status_.phase = prepared ? Phase::ready : Phase::failed;
    if (!prepared) status_.failure = prepared.error();
    while (!finishing_ || job_is_alive()) {
      report();
      remove_cgroup();
      wait();
      // A stop of the whole machine must not look like the job's own end, so it is read first.
      read_signals();
      read_commands();
      accept_daemon();
      advance();
    }
    return clean_up();
  }

 private:
  Result<> prepare_adoption() {
    adoptee_ = TRY(verify_adoption(*setup_.request.adoption));
    status_.uid = setup_.request.adoption->uid;
    return {};
  }

  Result<> prepare_sandbox() {
    status_.failed_step = StartStep::account;
    account_ = TRY(find_job_account(setup_.request.account, setup_.policy));
    status_.account = account_.name;
    status_.uid = account_.uid;
    status_.gid = account_.gid;
    status_.home = account_.home;

    status_.failed_step = StartStep::sandbox;
    TRY(enter_namespaces());
    sandbox_ = TRY(make_sandbox(setup_.request.execute_folder, setup_.tag));
    if (has_mounts_) {
      for (std::string& note :
           TRY(isolate_sandbox(*sandbox_, account_, setup_.policy, setup_.request.shared_account))) {
        add_note(status_, std::move(note));
      }
    }
    TRY(give_sandbox(*sandbox_, account_));
    has_sandbox_ = true;
    return {};
  }

  Result<> enter_namespaces() {
    if (geteuid() != 0) return {};
    const Result<> entered = enter_mount_namespace();
    has_mounts_ = static_cast<bool>(entered);
    if (!entered)
      add_note(status_, "the job shares /tmp and sees all CPUs and sandboxes: " + entered.error().message);
    if (!setup_.has_pid_namespace) return {};
    TRY(entered);
    outer_proc_ = TRY(open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY));
    return mount_own_proc();
  }

  void connect(Channel daemon) {
    link_ = std::move(daemon);
    link_->limit_incoming(kMaxCommandBytes);
    acknowledged_ = 0;
    changed_ = true;
    owes_kept_ = true;
  }

  void accept_daemon() {
    if (!listener_ready_) return;
    Channel caller(accept_unix(setup_.listener.get()));
    const Result<PeerCredentials> peer = caller.peer();
    if (peer && (peer->uid == setup_.policy.daemon_uid || peer->uid == geteuid())) {
      connect(std::move(caller));
    }
  }

  double lease_end() const {
    return link_ || finishing_ ? HUGE_VAL : disconnected_at_ + setup_.request.lease_seconds;
  }
  bool job_is_alive() const { return job_ && !job_->over(); }

  void wait() {
    std::vector<pollfd> fds = job_ ? job_->watched() : std::vector<pollfd>();
    if (link_ && !finishing_)
      fds.push_back({link_->fd(), static_cast<short>(link_->has_unsent() ? POLLIN | POLLOUT : POLLIN), 0});
    if (!finishing_) fds.push_back({adoptee_.parent.get(), POLLIN, 0});
    fds.push_back({signals_.get(), POLLIN, 0});
    fds.push_back({setup_.listener.get(), POLLIN, 0});
    const double deadline = disk_walk_ ? 0 : std::min(lease_end(), job_ ? job_->deadline() : HUGE_VAL);
    poll(fds.data(), fds.size(), milliseconds_until(deadline));
    listener_ready_ = fds.back().revents != 0;
  }

  void read_signals() {
    while (const int number = next_signal(signals_.get())) {
      if (number == SIGTERM) finish();
    }
    while (const std::optional<EndedChild> child = reap_child()) {
      if (child->pid == worker_) {
        stop_worker();
        status_.worker_wait_status = child->wait_status;
      } else if (job_) {
        job_->child_ended(*child);
      }
    }
  }

  void read_commands() {
    while (link_ && !finishing_) {
      Result<std::optional<ChannelMessage>> message = link_->receive();
      if (!message) {
        link_.reset();
        disconnected_at_ = monotonic_seconds();
      }
      if (!message || !*message) return;
      obey(**message);
      acknowledged_ = (*message)->fields.integer("sequence").value_or(acknowledged_);
      changed_ = true;
    }
  }

  void obey(ChannelMessage& message) {
    const Fields& fields = message.fields;
    const std::string command = fields.text("command");
    const auto number = [&](std::string_view name) {
      return static_cast<int>(std::clamp<std::int64_t>(fields.integer(name).value_or(0), 0, INT32_MAX));
    };
    if (command == "start_worker" && message.fds.size() == 1) start_worker(std::move(message.fds[0]));
    if (command == "stop_worker") stop_worker();
    if (command == "start_job") start_job(fields);
    if (command == "set_lease") setup_.request.lease_seconds = number("seconds");
    if (command == "sample" && !disk_walk_) measure_disk();
    if (command == "keep") kept_ = std::move(message.fds);
    if (command == "finish") finish();
    if (!job_is_alive()) return;
    if (command == "signal") job_->signal(number("number"));
    if (command == "suspend" || command == "resume") job_->set_suspended(command == "suspend");
    if (command == "kill") job_->kill();
    if (command == "set_cpus") job_->set_cpus(decode_cpus(fields).value_or({}));
    if (command == "sample") job_->sample();
  }

  void start_worker(Fd socket) {
    if (!has_sandbox_) return;
    stop_worker();
    const Result<pid_t> pid = fork_into(0);
    if (!pid) return add_note(status_, "cannot transfer files: " + pid.error().message);
    if (*pid == 0)
      run_worker_process(setup_.worker, std::move(socket), account_, sandbox_->path(), setup_.policy);
    worker_ = *pid;
    status_.worker_running = true;
    if (job_) job_->spare(worker_);
  }

  // Also ends the plugins that it started.
  void stop_worker() {
    if (worker_ == 0) return;
    kill(-worker_, SIGKILL);
    if (waitpid(worker_, nullptr, WNOHANG) == 0) kill(worker_, SIGKILL);
    worker_ = 0;
    status_.worker_running = false;
    status_.worker_wait_status = SIGKILL;
    changed_ = true;
    if (job_) job_->spare(0);
  }

  void start_job(const Fields& fields) {
    const Result<JobSpec> spec = decode_spec(fields);
    const bool may_start =
        job_ ? has_sandbox_ && status_.phase == Phase::exited : status_.phase == Phase::ready;
    if (!may_start || (spec && job_ && spec->attempt <= status_.attempt)) return;
    remove_cgroup();
    job_.emplace(spec ? spec->guard : Guard(), status_);
    job_->spare(worker_);
    if (!spec) return job_->fail({StartStep::request, spec.error()});
    status_.attempt = spec->attempt;
    if (const Result<> started = launch(*spec); !started) job_->fail({StartStep::confine, started.error()});
  }

  Result<> launch(const JobSpec& spec) {
    has_cgroup_ = true;
    TRY(job_->make_cgroup(setup_.cgroups, setup_.tag));
    if (setup_.request.adoption)
      return job_->adopt(setup_.request.adoption->pid, std::move(adoptee_.process));
    if (has_mounts_ && job_->wants_hidden_cpus()) job_->hide_other_cpus(setup_.cpuinfo);
    // Scripts name files after $$. The supervisor's outer id is one that no other job has.
    if (outer_proc_)
      (void)write_file_at(AT_FDCWD, "/proc/sys/kernel/ns_last_pid", std::to_string(outer_pid(getpid()) - 1));
    const pid_t pid = TRY(job_->fork_paused([&](const Environment& variables) {
      return exec_pool_job(spec, variables, account_, sandbox_->path(), setup_.policy);
    }));
    status_.pid = outer_pid(pid);
    TRY(job_->pin());
    job_->let_go();
    return {};
  }

  // The id that a process of ours has outside our PID namespace.
  pid_t outer_pid(pid_t pid) const {
    if (!outer_proc_) return pid;
    const Fd process = open_pidfd(pid).value_or({});
    const std::string info =
        read_file_at(outer_proc_.get(), fmt::format("self/fdinfo/{}", process.get())).value_or("");
    return static_cast<pid_t>(keyed_number(info, "Pid").value_or(pid));
  }

  void measure_disk() {
    if (has_sandbox_) disk_walk_.emplace(sandbox_->parent.get(), sandbox_->name, TreeWalk::Purpose::measure);
  }

  void advance() {
    if (monotonic_seconds() >= lease_end() || is_readable(adoptee_.parent.get())) finish();
    if (job_ && job_->advance()) {
      changed_ = true;
      if (job_->over() && !finishing_) {
        (void)write_all(setup_.record.get(), Fields().add("exit", encode(status_).encode()).encode());
        measure_disk();
      }
    }
    if (disk_walk_ && disk_walk_->advance(kEntriesPerTurn)) {
      status_.usage.disk_bytes = disk_walk_->bytes();
      status_.usage.disk_files = disk_walk_->files();
      disk_walk_.reset();
      changed_ = true;
    }
  }

  // A daemon that does not read gets only the newest status, once it does.
  void report() {
    if (!link_ || finishing_ || !link_->flush() || link_->has_unsent() || !std::exchange(changed_, false))
      return;
    std::vector<Fd> copies;
    if (std::exchange(owes_kept_, false)) {
      for (const Fd& fd : kept_) copies.emplace_back(fcntl(fd.get(), F_DUPFD_CLOEXEC, 0));
    }
    (void)link_->send(encode(status_).add_integer("acknowledged", acknowledged_), std::move(copies));
  }

  // The link stays open but silent. Its end then tells the daemon that all is clean.
  void finish() {
    finishing_ = true;
    kept_.clear();
    stop_worker();
    if (job_) job_->kill();
  }

  void remove_cgroup() {
    if (has_cgroup_ && !job_is_alive())
      has_cgroup_ = !remove_traced_groups(job_traces(setup_.cgroups, setup_.tag));
  }

  Result<> clean_up() {
    end_descendants();
    remove_cgroup();
    if (has_cgroup_) return fail("cannot remove the job's cgroup");
    if (sandbox_) TRY(remove_tree(sandbox_->parent.get(), sandbox_->name));
    remove_job_record(setup_.jobs_folder, setup_.request.id);
    return {};
  }

  SupervisorSetup setup_;
  JobStatus status_;
  Fd signals_;

  std::optional<Channel> link_;
  std::int64_t acknowledged_ = 0;
  double disconnected_at_ = 0;
  bool listener_ready_ = false;
  bool changed_ = true;
  bool finishing_ = false;
  std::vector<Fd> kept_;
  bool owes_kept_ = false;

  Account account_;
  Adoptee adoptee_;
  Fd outer_proc_;
  std::optional<Sandbox> sandbox_;
  bool has_mounts_ = false;
  bool has_sandbox_ = false;  // and it is ready for the job
  bool has_cgroup_ = false;
  std::optional<GuardedJob> job_;
  std::optional<TreeWalk> disk_walk_;
  pid_t worker_ = 0;
};

}  // namespace

void supervise(SupervisorSetup setup) {
  setsid();
  log::set_sink({});
  leave_descriptors_behind({setup.jobs_folder, setup.record.get(), setup.listener.get(), setup.link.get()});
  reset_signals();
  for (const int number : {SIGHUP, SIGINT, SIGPIPE}) (void)std::signal(number, SIG_IGN);
  set_process_title("startd-job", setup.request.id);
  set_oom_score(-1000);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  umask(022);
  if (chdir("/") != 0) _exit(EXIT_FAILURE);
  Supervisor supervisor(std::move(setup));
  _exit(supervisor.run() ? EXIT_SUCCESS : EXIT_FAILURE);
}

}  // namespace startd::launch
