#include "agent/root/supervisor/worker_process.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <tuple>

#include "agent/guard/cgroup.h"
#include "agent/guard/cleanup.h"
#include "agent/guard/process.h"
#include "agent/root/supervisor/process_fence.h"
#include "agent/root/supervisor/standby.h"

namespace startd::root {
namespace {

// What a plugin leaves running is found only once the worker has gone.
bool has_run_a_program() {
  rusage children{};
  return getrusage(RUSAGE_CHILDREN, &children) != 0 || children.ru_minflt > 0 || guard::has_children();
}

using Limits = std::array<rlim_t, RLIM_NLIMITS>;

Limits resource_limits() {
  Limits limits{};
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) limits[resource] = limit.rlim_cur;
  }
  return limits;
}

// Like the limits, these are open to every process of the user.
auto scheduling() {
  constexpr int kIoPriorityOfProcess = 1;
  return std::tuple(getpriority(PRIO_PROCESS, 0), sched_getscheduler(0),
                    syscall(SYS_ioprio_get, kIoPriorityOfProcess, 0), guard::affinity_of(0).value_or({}));
}

}  // namespace

Result<> WorkerProcess::start(Fd socket, const PoolUser& user, const std::string& sandbox,
                              const std::optional<Confinement>& confinement) {
  TRY(end_confinement());
  if (!confinement && is_idle() &&
      hand_over_work(*channel_, Fields().add("sandbox", sandbox).add_real("standby", standby_seconds_),
                     {socket.get()})) {
    idle_ = false;
    kill(pid_, SIGCONT);  // a job can stop any process of its user
    return {};
  }
  stop();
  auto [ours, theirs] = TRY(make_socket_pair());
  pid_ = TRY(confinement ? fork_confined(*confinement) : guard::fork_into(0));
  if (pid_ == 0) serve(Channel(std::move(theirs)), std::move(socket), user, sandbox);
  channel_.emplace(std::move(ours));
  return {};
}

Result<pid_t> WorkerProcess::fork_confined(const Confinement& confinement) {
  const auto& [base, tag, guard] = confinement;
  const CpuSet& cpus = guard.pin ? guard.cpus.own : guard.unpinned_cpus;
  std::optional<guard::Cgroup> cgroup;
  if (base.kind != guard::Enforcement::affinity) {
    cleanup_ = guard::cleanup_record(base, tag, !guard.hidden_devices.empty());
    cgroup = TRY(guard::Cgroup::create(base, tag, guard));
    cgroup->spare_bystanders();  // the worker has to tell what became of the program
    if (!cpus.empty()) TRY(cgroup->set_cpus(cpus));
  }
  const pid_t pid = TRY(cgroup ? cgroup->fork_inside({}) : guard::fork_into(0));
  if (pid == 0 && !cpus.empty()) (void)guard::set_affinity(0, cpus);
  return pid;
}

Result<> WorkerProcess::end_confinement() {
  if (!cleanup_) return {};
  stop();
  TRY(guard::clean_up_job(*cleanup_));
  cleanup_.reset();
  return {};
}

void WorkerProcess::serve(Channel supervisor, Fd socket, const PoolUser& user, std::string sandbox) const {
  guard::leave_descriptors_behind({supervisor.fd(), socket.get()});
  guard::set_process_title("startd-worker", "");
  const Limits limits = resource_limits();
  const auto first_scheduling = scheduling();
  if (cleanup_ && user.sees_other_owners && !hide_other_processes()) _exit(EXIT_FAILURE);
  if (user.is_fenced && cleanup_) fence_off_other_processes();  // the supervisor of a Docker job has not
  if (!leave_supervisor(user, 0)) _exit(EXIT_FAILURE);
  double standby_seconds = standby_seconds_;
  while (true) {
    // The job may have locked it. Only the worker can mend that, or tell the daemon.
    [[maybe_unused]] const int entered = chdir(sandbox.c_str());
    const int status = worker_(std::move(socket));
    const bool is_as_new = status == 0 && !has_run_a_program() && scheduling() == first_scheduling;
    if (!may_stand_by_ || cleanup_ || !is_as_new || chdir("/") != 0) _exit(status);
    std::optional<ChannelMessage> task =
        supervisor.send({}) ? await_more_work(supervisor, standby_seconds) : std::nullopt;
    // A job can lower the limits of its user's processes, and a failed write would be blamed on the node.
    if (!task || task->fds.size() != 1 || resource_limits() != limits) _exit(EXIT_SUCCESS);
    sandbox = task->fields.text("sandbox");
    standby_seconds = task->fields.real("standby").value_or(0);
    socket = std::move(task->fds[0]);
  }
}

bool WorkerProcess::is_idle() {
  if (channel_ && !idle_) idle_ = channel_->receive().value_or(std::nullopt).has_value();
  return idle_;
}

void WorkerProcess::stop() {
  if (pid_ == 0) return;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);  // it may have no group of its own yet
  dying_.push_back(std::exchange(pid_, 0));
  channel_.reset();
  idle_ = false;
}

bool WorkerProcess::reaped(pid_t child) {
  if (child != pid_) return std::erase(dying_, child) > 0;
  kill(-std::exchange(pid_, 0), SIGKILL);
  channel_.reset();
  idle_ = false;
  return true;
}

}  // namespace startd::root
