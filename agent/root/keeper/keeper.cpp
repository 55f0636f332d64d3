#include "agent/root/keeper/keeper.h"

#include <poll.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "agent/guard/process.h"
#include "agent/guard/systemd_scope.h"
#include "agent/node/container_settings.h"
#include "agent/node/credential_settings.h"
#include "agent/node/daemon_log.h"
#include "agent/node/job_guard.h"
#include "agent/root/keeper/earlier_run.h"
#include "agent/root/keeper/keeper_protocol.h"
#include "agent/root/keeper/secrets.h"
#include "agent/root/supervisor/launcher.h"
#include "agent/root/supervisor/supervisor_link.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/version.h"
#include "probes/host/enclosure.h"
#include "probes/host/privileges.h"
#include "slots/settings/check.h"

namespace startd::root {
namespace {

namespace protocol = keeper_protocol;

constexpr double kSecondsBetweenStarts = 1;
constexpr double kSecondsBetweenSweeps = 600;
constexpr int kLockAttempts = 100;
// After every job and most services, yet not never: a daemon that leaks is better killed, and started again.
constexpr int kAgentOomScore = -900;

using node::Configured;

Result<Configured> read_configuration(node::NodeSource source) {
  probes::Machine machine = TRY(node::probe(source));
  config::Settings settings = TRY(config::compile(TRY(node::load_config(source, machine))));
  if (const std::vector<std::string> personal = personal_folder_settings(settings); !personal.empty()) {
    source.overrides.insert(source.overrides.end(), personal.begin(), personal.end());
    settings = TRY(config::compile(TRY(node::load_config(source, machine))));
  }
  TRY(config::require_safe_to_serve(*settings.config));
  return Configured{std::move(machine), std::move(settings)};
}

LaunchPolicy launch_policy(const config::Settings& settings, const ServiceAccount& account,
                           const Folders& folders) {
  const auto& credentials = settings.added.get<node::CredentialSettings>();
  return {.jobs_folder = folders.jobs,
          .execute_folders = node::execute_folders(settings),
          .daemon_uid = account.uid,
          .daemon_gid = account.gid,
          .cgroups = node::cgroup_options(settings),
          .mount_under_scratch = node::scratch_mounts(settings),
          .private_dev_shm = settings.jobs.private_dev_shm,
          .use_pid_namespaces = settings.jobs.use_pid_namespaces,
          .fence_processes = settings.jobs.fence_processes,
          .no_new_privileges = settings.jobs.disable_setuid,
          .leaves_sigterm_to_daemon = !probes::enclosing_batch_system().empty(),
          .containers = node::container_policy(settings),
          .tickets = {credentials.ticket_folder, credentials.ticket_seconds, credentials.monitor_seconds,
                      credentials.sweep_delay, node::monitor_command(settings)}};
}

// Held by keeper and daemon alike, so a successor waits for both.
Result<Fd> lock_run_folder(int run, const std::string& path) {
  Fd lock = TRY(in_context(path, open_at(run, "agent.lock", O_RDONLY | O_CREAT | O_NOFOLLOW, 0600)));
  for (int attempt = 0; attempt < kLockAttempts; ++attempt) {
    if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
    usleep(20'000);  // one that was killed a moment ago is still dying
  }
  return fail(
      "another 'agent serve' is running with RUN = {}; stop it with 'agent stop', or give this one other "
      "folders",
      path);
}

// After a change of RUN, the records stay where the running jobs have theirs. Returns that folder's lock.
Fd follow_running_jobs(const config::Settings& settings, Folders& folders) {
  const std::string earlier = earlier_run_folder(settings, folders.spool).value_or("");
  const Result<Fd> folder = open_at(AT_FDCWD, earlier, O_RDONLY | O_DIRECTORY);
  Fd lock = folder ? lock_run_folder(folder->get(), earlier).value_or({}) : Fd();
  if (!lock) {
    note_run_folder(settings, folders.spool, settings.daemon.run.path);
    return {};
  }
  log::warning("RUN was {}; the records stay there until a start finds no job in it", earlier);
  folders.records = earlier + "/claims";
  folders.jobs = earlier + "/jobs";
  return lock;
}

// Each job takes a few descriptors of the daemon.
void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// As far as we may. Jobs raise their own scores, which must end up above ours.
void avoid_the_oom_killer() {
  const std::int64_t present = parse_integer(read_file("/proc/self/oom_score_adj").value_or("")).value_or(0);
  for (const int score : {0, kAgentOomScore}) {
    if (score < present) guard::set_oom_score(score);
  }
}

// Only our own user's: any user can write anything into a ledger of theirs.
std::vector<local::RunningJob> runs_without_daemon(const config::Settings& settings) {
  const config::Folder& run = settings.daemon.run;
  auto runs = local::running_jobs(run.is_set ? std::optional(run.path) : std::nullopt);
  // Without root, we may have set RUN ourselves.
  const bool is_personal =
      !privileges().switches_users && settings.origin_of("RUN").kind == config::Origin::Kind::command_line;
  if (is_personal && runs && runs->empty()) runs = local::running_jobs(std::nullopt);
  if (!runs) log::warning("{}", runs.error().message);
  return std::move(runs).value_or({});
}

// From the path that we were started by, where an upgrade has put the new program.
Error start_afresh() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const std::string path = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  std::string words = read_file("/proc/self/cmdline").value_or("");
  std::vector<char*> arguments;
  for (std::size_t at = 0; at < words.size(); at += std::string_view(&words[at]).size() + 1)
    arguments.push_back(&words[at]);
  arguments.push_back(nullptr);
  restore_starting_affinity();
  execv(path.c_str(), arguments.data());
  return fail_errno("cannot restart {}", path);
}

class Keeper {
 public:
  Keeper(const Programs& programs, node::NodeSource source, Configured configured, ServiceAccount account,
         Folders folders, Launcher launcher, Fd lock, Fd control, Fd signals)
      : programs_(programs),
        source_(std::move(source)),
        current_(std::move(configured)),
        account_(std::move(account)),
        folders_(std::move(folders)),
        launcher_(std::move(launcher)),
        lock_(std::move(lock)),
        control_(std::move(control)),
        signals_(std::move(signals)) {}

  // Returns the exit status of a daemon that is not to be restarted.
  Result<int> run() {
    while (true) {
      const double started = guard::monotonic_seconds();
      TRY(fork_daemon());
      const int status = attend_daemon();
      const bool orderly =
          WIFEXITED(status) && (WEXITSTATUS(status) == 0 || WEXITSTATUS(status) == protocol::kExitRestart);
      if (orderly || (WIFEXITED(status) && !was_ready_)) return WEXITSTATUS(status);
      if (!was_ready_ || told_to_stop_) return fail("the daemon died with {}", guard::describe_exit(status));
      log::error("the daemon died with {}; starting another, which takes over its jobs",
                 guard::describe_exit(status));
      poll(nullptr, 0, guard::milliseconds_until(started + kSecondsBetweenStarts));
    }
  }

 private:
  Result<> fork_daemon() {
    auto [ours, theirs] = TRY(make_socket_pair());
    const pid_t keeper = getpid();
    daemon_ = fork();
    if (daemon_ < 0) return fail_errno("cannot start the daemon");
    if (daemon_ > 0) {
      channel_.emplace(std::move(ours));
      return {};
    }
    guard::close_all_except(
        {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, theirs.get(), lock_.get(), control_.get()});
    raise_descriptor_limit();
    restore_starting_affinity();
    std::vector<local::RunningJob> earlier_runs = runs_without_daemon(current_.settings);
    Result<int> status = 1;
    if (const Result<> dropped = become(account_); !dropped) {
      status = dropped.error();
    } else if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == keeper) {  // a change of user clears it
      status = programs_.daemon({.machine = std::move(current_.machine),
                                 .settings = std::move(current_.settings),
                                 .folders = folders_,
                                 .jobs_folder = folders_.jobs,
                                 .enforcement = launcher_.enforcement(),
                                 .privileges = privileges_,
                                 .keeper = Channel(std::move(theirs)),
                                 .control = std::move(control_),
                                 .earlier_runs = std::move(earlier_runs)});
    }
    if (!status) log::error("{}", status.error().message);
    _exit(status.value_or(1));
  }

  // Returns the daemon's wait status.
  int attend_daemon() {
    while (true) {
      const auto channel_events =
          static_cast<short>(channel_ && channel_->has_unsent() ? POLLIN | POLLOUT : POLLIN);
      std::array<pollfd, 2> watched = {
          {{signals_.get(), POLLIN, 0}, {channel_ ? channel_->fd() : -1, channel_events, 0}}};
      poll(watched.data(), watched.size(), -1);
      if (watched[1].revents != 0 && !answer_daemon()) channel_.reset();
      if (watched[0].revents == 0) continue;
      if (const std::optional<int> status = handle_signals()) {
        hear_last_words();
        channel_.reset();
        return *status;
      }
    }
  }

  // A daemon that has died may have been ready, and so deserve a successor.
  void hear_last_words() {
    while (channel_ && !was_ready_) {
      const std::optional<ChannelMessage> message = channel_->receive().value_or(std::nullopt);
      if (!message) return;
      was_ready_ = message->fields.text(protocol::kKind) == protocol::kReady;
    }
  }

  std::optional<int> handle_signals() {
    while (const int signal = guard::next_signal(signals_.get())) {
      if (signal == SIGCHLD) continue;
      if (signal != SIGHUP && !std::exchange(told_to_stop_, true)) guard::notify_systemd("STOPPING=1");
      kill(daemon_, signal);
    }
    std::optional<int> daemon_status;
    while (const std::optional<guard::EndedChild> child = guard::reap_child()) {
      if (child->pid == daemon_) daemon_status = child->wait_status;
      launcher_.child_ended(child->pid, child->wait_status);
    }
    return daemon_status;
  }

  // One request at a time, so that signals are seen between them.
  Result<> answer_daemon() {
    TRY(channel_->flush());
    std::optional<ChannelMessage> request = TRY(channel_->receive());
    if (!request) return {};
    if (Launcher::is_request(*request)) {
      if (const Result<> done = launcher_.handle(*std::move(request)); !done)
        log::error("{}", done.error().message);
      return {};
    }
    const std::string kind = request->fields.text(protocol::kKind);
    ChannelMessage answer;
    answer.fields.add(protocol::kKind, kind);
    if (kind == protocol::kReady && std::exchange(was_ready_, true)) sweep();
    if (kind == protocol::kAlive && guard::monotonic_seconds() >= last_sweep_ + kSecondsBetweenSweeps)
      sweep();
    if (kind == protocol::kReady || kind == protocol::kAlive) guard::notify_systemd("READY=1\nWATCHDOG=1");
    if (kind == protocol::kAccepted) accept_configuration();
    if (kind == protocol::kSecrets) {
      attach_secrets(current_.settings.security, answer);
      attach_token_file(current_.settings.security, answer);
    }
    if (kind == protocol::kReload) offer_configuration(answer.fields);
    const bool has_answer = kind == protocol::kSecrets || kind == protocol::kReload;
    return has_answer ? channel_->send(answer.fields, std::move(answer.fds)) : Result<>();
  }

  // For supervisors of an earlier keeper that died while no daemon was connected to them.
  void sweep() {
    last_sweep_ = guard::monotonic_seconds();
    (void)launcher_.handle(sweep_request());
  }

  void offer_configuration(Fields& answer) {
    Result<Configured> configured = read_configuration(source_);
    const Result<> usable = configured ? make_execute_folders(configured->settings) : configured.error();
    if (!usable) return (void)answer.add("error", usable.error().message);
    answer.add("config", configured->settings.config->encode());
    offered_ = *std::move(configured);
  }

  void accept_configuration() {
    if (!offered_) return;
    current_ = *std::exchange(offered_, std::nullopt);
    launcher_.set_policy(launch_policy(current_.settings, account_, folders_));
  }

  const Programs& programs_;
  node::NodeSource source_;
  Configured current_;
  std::optional<Configured> offered_;
  ServiceAccount account_;
  Folders folders_;
  Privileges privileges_ = privileges();
  Launcher launcher_;
  Fd lock_;
  Fd control_;
  Fd signals_;
  pid_t daemon_ = 0;
  std::optional<Channel> channel_;
  double last_sweep_ = guard::monotonic_seconds();
  bool was_ready_ = false;
  bool told_to_stop_ = false;
};

}  // namespace

Result<int> serve(const node::NodeSource& source, const Programs& programs) {
  umask(022);
  Fd signals = TRY(guard::watch_signals({SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM}));
  (void)std::signal(SIGPIPE, SIG_IGN);
  Configured configured = TRY(read_configuration(source));
  const config::Settings& settings = configured.settings;
  // Running jobs are taken over first. The daemon then finds the folder missing, and keeps the node closed.
  const Result<> has_execute = make_execute_folders(settings);
  if (!has_execute && list_supervisors(settings.daemon.run.path + "/jobs").empty())
    return has_execute.error();
  const ServiceAccount account = TRY(find_service_account(settings));

  const std::string run_path = settings.daemon.run.path;
  TRY(in_context("RUN", make_folder(run_path, 0755)));
  const Fd run = TRY(in_context("RUN", open_at(AT_FDCWD, run_path, O_RDONLY | O_DIRECTORY)));
  Fd lock = TRY(lock_run_folder(run.get(), run_path));
  Folders folders = TRY(make_daemon_folders(settings, account));
  node::direct_keepers_log(settings.daemon, folders.log, account.uid, account.gid);
  avoid_the_oom_killer();
  const Fd earlier_lock = follow_running_jobs(settings, folders);
  // Anyone may connect; the daemon checks who it is.
  Fd control = TRY(in_context(run_path, listen_unix(run.get(), std::string(kControlSocket), 0666)));
  if (!settings.pool.collectors.empty()) programs.preload();
  Launcher launcher = TRY(Launcher::create(launch_policy(settings, account, folders), programs.worker));

  std::optional<Keeper> keeper(std::in_place, programs, source, std::move(configured), account,
                               std::move(folders), std::move(launcher), std::move(lock), std::move(control),
                               std::move(signals));
  Result<int> status = keeper->run();
  unlinkat(run.get(), std::string(kControlSocket).c_str(), 0);
  keeper.reset();  // or the launcher's helper process would outlive the exec
  if (status && *status == protocol::kExitRestart) return start_afresh();
  return status;
}

}  // namespace startd::root
