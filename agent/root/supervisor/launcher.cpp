#include "agent/root/supervisor/launcher.h"

#include <sched.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "agent/guard/cleanup.h"
#include "agent/guard/cpu_view.h"
#include "agent/guard/process.h"
#include "agent/root/supervisor/elder_jobs.h"
#include "agent/root/supervisor/heap_filler.h"
#include "agent/root/supervisor/job_record.h"
#include "agent/root/supervisor/protocol.h"
#include "agent/root/supervisor/sandbox.h"
#include "agent/root/supervisor/scope_anchor.h"
#include "agent/root/supervisor/series.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/text.h"
#include "probes/host/allowance.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

constexpr std::size_t kMaxVacancyKeyBytes = 1024;

// The daemon may list it and connect to its sockets; others may not even enter.
Result<Fd> open_jobs_folder(const LaunchPolicy& policy) {
  TRY(make_folder(policy.jobs_folder, 0700));
  Fd folder = TRY(open_at(AT_FDCWD, policy.jobs_folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  struct stat info {};
  if (fstat(folder.get(), &info) != 0 || info.st_uid != privileges().uid ||
      (info.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return fail("another user owns or can write to {}", policy.jobs_folder);
  }
  if (privileges().switches_users &&
      (fchown(folder.get(), 0, policy.daemon_gid) != 0 || fchmod(folder.get(), 0750) != 0)) {
    return fail_errno("cannot open {} to the daemon", policy.jobs_folder);
  }
  return folder;
}

// Containers often forbid one of these steps, and a supervisor could not go back from halfway.
bool pid_namespaces_work() {
  const Result<pid_t> pid = guard::fork_into(CLONE_NEWPID | CLONE_NEWIPC);
  if (pid && *pid == 0)
    _exit(guard::enter_mount_namespace() && mount_own_proc() ? EXIT_SUCCESS : EXIT_FAILURE);
  return pid && guard::wait_for_child(*pid) == 0;
}

Result<> check_request(const LaunchRequest& request, const LaunchPolicy& policy) {
  if (!is_valid_job_id(request.id))
    return fail("\"{}\" is not a job id", printable(request.id.substr(0, 100)));
  const std::vector<std::string>& folders = policy.execute_folders;
  if (!request.adoption &&
      std::find(folders.begin(), folders.end(), request.execute_folder) == folders.end()) {
    return fail("{} is not an EXECUTE folder", printable(request.execute_folder.substr(0, 1000)));
  }
  for (const std::string& folder : request.scratch_mounts) {
    if (std::ranges::count(policy.mount_under_scratch, folder) == 0)
      return fail("MOUNT_UNDER_SCRATCH does not spell out {}", printable(folder.substr(0, 1000)));
  }
  return {};
}

}  // namespace

struct Launcher::State {
  IdleSupervisors idle_supervisors;
  LaunchPolicy policy;
  Worker worker;
  Fd jobs_folder;
  guard::CgroupBase cgroups;
  std::string cpuinfo;
  bool has_pid_namespaces = false;
  pid_t owner = getpid();
  std::map<pid_t, std::string> supervisors;  // with their vacancy keys
  int policy_number = 0;
  ElderJobs elders;
  HeapFiller heap_filler;  // made anew after each change of the configuration
  std::multimap<std::string, std::string> credential_jobs;  // ids by account; some may have ended
  pid_t anchor = 0;
  pid_t sweeper = 0;
  bool sweep_again = false;
  pid_t monitor = 0;

  void run_monitor();
  void find_cgroups();
  bool wants_pid_namespace(const LaunchRequest& request);
  std::string series_key(const LaunchRequest& request, bool wants_namespace) const;
  Result<> assign(const Fields& fields, Fd& link);
  Result<> find_supervisor(Assignment& job);
};

void Launcher::State::find_cgroups() {
  const Result<guard::CgroupBase> found = [&]() -> Result<guard::CgroupBase> {
    // Even if BASE_CGROUP takes the jobs elsewhere: a stop of the unit reaches their supervisors through the
    // scope.
    const guard::CgroupPlan plan =
        guard::plan_cgroups(guard::CgroupHost::current(), {policy.cgroups.enabled}, {});
    if (plan.route == guard::CgroupRoute::scope) anchor = TRY(start_scope_anchor(plan));
    guard::CgroupBase base = TRY(guard::establish_cgroups(policy.cgroups, {owner}, anchor));
    if (anchor != 0 && base.scope_leaf.empty() && !policy.cgroups.base.empty())
      base.scope_leaf = guard::establish_cgroups({}, {}, anchor).value_or({}).scope_leaf;
    return base;
  }();
  if (!found) log::warning("jobs get no cgroups: {}", found.error().message);
  cgroups = found.value_or({});
  restore_starting_affinity();
}

// One that has ended is started again when it is next needed, so a broken one does not spin.
void Launcher::State::run_monitor() {
  if (monitor != 0 || policy.tickets.monitor.empty() || !privileges().switches_users) return;
  const Result<pid_t> pid = start_monitor(policy.tickets);
  if (!pid) log::warning("{}", pid.error().message);
  monitor = pid.value_or(0);
}

// Without one, a job reaches the sandboxes of its account's other jobs through /proc/PID/cwd.
bool Launcher::State::wants_pid_namespace(const LaunchRequest& request) {
  bool meets_credential = false;
  for (auto [job, end] = credential_jobs.equal_range(request.account); job != end && !meets_credential;) {
    meets_credential = has_job_record(jobs_folder.get(), job->second);
    if (!meets_credential) job = credential_jobs.erase(job);
  }
  // A Docker job has one of the engine's making, and could not be measured from inside another.
  return !request.adoption && !request.uses_docker &&
         (request.shared_account || policy.use_pid_namespaces || meets_credential);
}

// Equal for jobs that may use the same user, namespaces and policy.
std::string Launcher::State::series_key(const LaunchRequest& request, bool wants_namespace) const {
  if (request.series.empty() || request.adoption || request.disk.any()) return "";
  Fields parts;
  parts.add("series", request.series).add("account", request.account).add("group", request.primary_group);
  parts.add_flag("docker", request.uses_docker).add_flag("pids", wants_namespace);
  std::string key =
      parts.add_flag("shared", request.shared_account).add_integer("policy", policy_number).encode();
  return key.size() <= kMaxVacancyKeyBytes ? key : "";
}

Result<> Launcher::State::assign(const Fields& fields, Fd& link) {
  Assignment job{TRY(decode_request(fields))};
  const LaunchRequest& request = job.request;
  TRY(check_request(request, policy));
  job.tag = tag_prefix(policy.jobs_folder) + request.id;
  Fields cleanup = guard::cleanup_record(cgroups, job.tag);
  if (!request.adoption) cleanup.add("execute_folder", request.execute_folder);
  cleanup.add_flag("docker", request.uses_docker);
  if (request.has_credential) cleanup.add("credential_account", request.account);
  job.record = TRY(create_job_record(jobs_folder.get(), request.id, std::move(cleanup)));
  if (request.has_credential) {
    std::erase_if(credential_jobs,
                  [&](const auto& other) { return !has_job_record(jobs_folder.get(), other.second); });
    credential_jobs.emplace(request.account, request.id);
  }

  job.link = std::move(link);
  Result<> found = find_supervisor(job);
  if (!found) remove_job_record(jobs_folder.get(), request.id);
  link = std::move(job.link);
  return found;
}

Result<> Launcher::State::find_supervisor(Assignment& job) {
  const LaunchRequest& request = job.request;
  job.listener = TRY(listen_unix(jobs_folder.get(), socket_name(request.id), 0666));
  if (const auto folders = elders.folders(); std::exchange(policy.elder_folders, folders) != folders)
    ++policy_number;
  const bool wants_namespace = wants_pid_namespace(request);
  const std::string key = series_key(request, wants_namespace);
  if (std::optional<Channel> idle = idle_supervisors.take(key); idle && hand_over(*idle, job)) return {};

  SupervisorSetup setup{policy, cgroups, worker, cpuinfo};
  setup.has_pid_namespace = wants_namespace && has_pid_namespaces;
  if (wants_namespace && !has_pid_namespaces) {
    setup.note = "the job can see and signal other jobs of its account: PID namespaces are not available";
  }
  setup.keeps_owners_apart = privileges().switches_users && (!request.shared_account || has_pid_namespaces);
  setup.jobs_folder = jobs_folder.get();
  setup.idle_supervisors = idle_supervisors.entrance();
  setup.series_key = key;
  if (heap_filler.empty()) heap_filler = fill_heap_gaps();
  const Fd scope = cgroups.scope_leaf.empty() ? Fd() : TRY(open_at(AT_FDCWD, cgroups.scope_leaf, O_RDONLY));
  const pid_t pid = TRY(guard::fork_into(setup.has_pid_namespace ? CLONE_NEWPID : 0, scope.get()));
  if (pid == 0) {
    restore_starting_affinity();
    supervise(setup, std::move(job));
  }
  supervisors[pid] = key;
  return {};
}

void restore_starting_affinity() {
  if (const std::optional<CpuSet>& cpus = probes::starting_affinity()) (void)guard::set_affinity(0, *cpus);
}

Result<Launcher> Launcher::create(LaunchPolicy policy, Worker worker) {
  auto state = std::make_unique<State>(State{TRY(IdleSupervisors::create())});
  state->jobs_folder = TRY(open_jobs_folder(policy));
  state->policy = std::move(policy);
  state->elders = ElderJobs(state->jobs_folder.get(), state->policy.execute_folders);
  for (const std::string& id : recorded_jobs(state->jobs_folder.get())) {
    if (std::string account = recorded_credential_account(state->jobs_folder.get(), id); !account.empty())
      state->credential_jobs.emplace(std::move(account), id);
  }
  state->worker = std::move(worker);
  state->find_cgroups();
  if (privileges().switches_users) {
    state->cpuinfo = read_file("/proc/cpuinfo").value_or("");
    state->has_pid_namespaces = pid_namespaces_work();
    preload_account_lookups();
    state->run_monitor();
  }
  Launcher launcher(std::move(state));
  launcher.sweep();
  return launcher;
}

Launcher::Launcher(std::unique_ptr<State> state) : state_(std::move(state)) {}
Launcher::Launcher(Launcher&&) noexcept = default;
Launcher& Launcher::operator=(Launcher&&) noexcept = default;

Launcher::~Launcher() {
  if (!state_ || state_->owner != getpid()) return;
  if (state_->monitor != 0) kill(-state_->monitor, SIGTERM);
  if (state_->anchor != 0 && kill(state_->anchor, SIGKILL) == 0) guard::wait_for_child(state_->anchor);
  guard::leave_own_leaf(state_->cgroups.own_leaf);
}

void Launcher::set_policy(LaunchPolicy policy) {
  policy.jobs_folder = state_->policy.jobs_folder;
  policy.cgroups = state_->policy.cgroups;
  if (policy.execute_folders != state_->policy.execute_folders)
    state_->elders = ElderJobs(state_->jobs_folder.get(), policy.execute_folders);
  if (state_->monitor != 0 && policy.tickets.monitor != state_->policy.tickets.monitor)
    kill(-state_->monitor, SIGTERM);
  state_->policy = std::move(policy);
  ++state_->policy_number;
  state_->heap_filler.clear();
}

guard::Enforcement Launcher::enforcement() const { return state_->cgroups.kind; }

bool Launcher::is_request(const ChannelMessage& message) { return message.fields.has("launch"); }

Result<> Launcher::handle(ChannelMessage message) {
  const std::string kind = message.fields.text("launch");
  if (kind == "sweep") {
    sweep();
    return {};
  }
  if (kind == "tickets" && message.fds.size() == 1) {
    state_->run_monitor();
    if (TRY(guard::fork_into(0)) == 0) serve_tickets(std::move(message.fds[0]), state_->policy.tickets);
    return {};
  }
  if (kind != "supervise" || message.fds.size() != 1)
    return fail("the daemon sent a malformed launch request");
  Result<> started = state_->assign(message.fields, message.fds[0]);
  if (!started) {
    (void)Channel(std::move(message.fds[0]))
        .send(encode(guard::JobStatus{.phase = guard::Phase::failed, .failure = started.error()}));
  }
  return started;
}

void Launcher::child_ended(pid_t pid, int wait_status) {
  if (const auto supervisor = state_->supervisors.extract(pid)) {
    state_->idle_supervisors.forget_if_gone(supervisor.mapped());
    if (wait_status != 0) sweep();
  }
  if (pid == state_->sweeper) {
    state_->sweeper = 0;
    const bool killed = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL;
    if (std::exchange(state_->sweep_again, false) || killed) sweep();
  }
  if (pid == state_->monitor) {
    state_->monitor = 0;
    log::warning("the credential monitor has ended with {}", guard::describe_exit(wait_status));
  }
  if (pid == state_->anchor) {
    state_->anchor = 0;
    state_->find_cgroups();
    ++state_->policy_number;
  }
}

void Launcher::sweep() {
  if (state_->sweeper != 0) {
    state_->sweep_again = true;
    return;
  }
  const Result<pid_t> pid = guard::fork_into(0);
  if (!pid) return log::warning("cannot clean up after dead jobs: {}", pid.error().message);
  state_->sweeper = *pid;
  if (*pid != 0) return;
  // It must not hold the keeper's sockets and locks open. The keeper's log needs no other descriptor.
  guard::leave_descriptors_behind({STDERR_FILENO, state_->jobs_folder.get()});
  guard::reset_signals();
  guard::set_process_title("startd-sweep", "");
  sweep_dead_jobs(state_->jobs_folder.get(), state_->policy, state_->cgroups);
  _exit(EXIT_SUCCESS);
}

}  // namespace startd::root
