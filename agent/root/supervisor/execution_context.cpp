#include "agent/root/supervisor/execution_context.h"

#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include "agent/guard/container_view.h"
#include "agent/guard/file_store.h"
#include "agent/guard/process.h"
#include "agent/guard/process_tree.h"
#include "agent/guard/setuid_programs.h"
#include "agent/guard/tree_walk.h"
#include "agent/root/container/docker.h"
#include "agent/root/container/driver.h"
#include "agent/root/supervisor/job_network.h"
#include "agent/root/supervisor/process_fence.h"
#include "probes/base/files.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

// A change to an account reaches every job that starts this much later.
constexpr double kAccountLifetimeSeconds = 10;

// The caller stays in its own.
Result<Fd> make_ipc_namespace() {
  constexpr const char* kPresent = "/proc/self/ns/ipc";
  const Fd own = TRY(open_at(AT_FDCWD, kPresent, O_RDONLY));
  if (unshare(CLONE_NEWIPC) != 0) return fail_errno("cannot make an IPC namespace");
  Result<Fd> made = open_at(AT_FDCWD, kPresent, O_RDONLY);
  if (setns(own.get(), CLONE_NEWIPC) != 0) return fail_errno("cannot leave the job's IPC namespace");
  return made;
}

}  // namespace

// Without a cgroup, a job's end is certain only once its supervisor has no child at all.
ExecutionContext::ExecutionContext(const SupervisorSetup& setup)
    : setup_(setup), worker_(setup.worker, setup.cgroups.kind != guard::Enforcement::affinity) {}

Result<> ExecutionContext::prepare(const Assignment& job, guard::JobStatus& status) {
  status.failed_step = guard::StartStep::account;
  TRY(find_user(job.request));
  status.failed_step = guard::StartStep::group;
  TRY(choose_primary_group(user_.account, job.request.primary_group));
  const Account& account = user_.account;
  status.account = account.name;
  status.uid = account.uid;
  status.gid = account.gid;
  status.home = account.home;

  tag_ = job.tag;
  promised_disk_bytes_ = job.request.promised_disk_bytes;
  uses_docker_ = job.request.uses_docker;
  has_disk_terms_ = job.request.disk.any();
  // A worker that stands by was forked with the last job's.
  if (std::exchange(guard::view_of_this_job(), job.request.container_view) != job.request.container_view)
    worker_.stop();

  status.failed_step = guard::StartStep::sandbox;
  if (!std::exchange(entered_, true)) TRY(enter_namespaces());
  if (no_mounts_)
    guard::add_note(status, "the job shares /tmp and sees all CPUs and sandboxes: " + no_mounts_->message);
  if (has_disk_terms_ && !has_mounts()) return fail("cannot limit or encrypt a sandbox without mounts");
  sandbox_ = TRY(make_sandbox(job.request.execute_folder, job.tag));
  make_room_for_jobs(promised_disk_bytes_);
  if (has_disk_terms_)
    disk_ = TRY(JobDisk::make(*sandbox_, job.request.disk, host_mounts_.get(), uses_docker_));
  if (disk_ && disk_->project() != 0) {
    is_filtered_ = true;
    TRY(write_all(job.record.get(), Fields().add_integer("project", disk_->project()).encode()));
  }
  if (has_mounts()) {
    Isolation isolation = TRY(isolate_sandbox(*sandbox_, account, setup_.policy, job.request));
    mount_points_ = std::move(isolation.mount_points);
    if (isolation.wants_own_shm && !std::exchange(has_own_shm_, true)) TRY(mount_own_shm());
    for (std::string& note : isolation.notes) guard::add_note(status, std::move(note));
  }
  TRY(give_sandbox(*sandbox_, account));
  accept_mounts_as_ours();
  ready_ = true;
  return {};
}

std::int64_t ExecutionContext::make_room_for_jobs(std::int64_t keep_free_bytes) const {
  if (faccessat(sandbox_->parent.get(), guard::kFileCacheFolder, F_OK, 0) != 0) return 0;
  const auto cache = guard::FileStore::open(sandbox_->parent.get(), guard::kFileCacheFolder, false);
  if (cache) cache->trim({setup_.policy.containers.image_cache_bytes, keep_free_bytes});
  return cache ? cache->free_bytes() : 0;
}

Result<> ExecutionContext::make_network() {
  if (!network_) network_ = TRY(make_job_network());
  return {};
}

Result<> ExecutionContext::find_user(const LaunchRequest& request) {
  if (guard::monotonic_seconds() < user_valid_until_) return {};
  Account account = TRY(find_job_account(request.account, setup_.policy));
  if (account != user_.account) worker_.stop();
  user_ = {std::move(account), setup_.policy.no_new_privileges, setup_.has_pid_namespace,
           request.shared_account && request.uses_docker, setup_.policy.fence_processes};
  user_valid_until_ = guard::monotonic_seconds() + kAccountLifetimeSeconds;
  return {};
}

Result<> ExecutionContext::enter_namespaces() {
  if (!privileges().switches_users) return {};
  if (uses_docker_ || has_disk_terms_) host_mounts_ = TRY(open_at(AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY));
  const Result<> entered = guard::enter_mount_namespace();
  if (!entered) host_mounts_.reset();
  if (!entered) no_mounts_ = entered.error();
  if (setup_.has_pid_namespace) {
    TRY(entered);
    outer_proc_ = TRY(open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY));
    unused_pid_ = outer_pid(getpid());
    TRY(mount_own_proc());
  }
  // A Docker job's processes are the engine's children, and so would be outside.
  if (user_.is_fenced && !setup_.has_pid_namespace && !uses_docker_) fence_off_other_processes();
  if (entered) mount_table_ = TRY(open_at(AT_FDCWD, "/proc/self/mountinfo", O_RDONLY));
  return {};
}

bool ExecutionContext::mounts_have_changed() {
  pollfd table{mount_table_.get(), POLLPRI, 0};
  return poll(&table, 1, 0) != 0;
}

void ExecutionContext::set_cpu_view(guard::GuardedJob& job) {
  if (mounts_have_changed()) has_foreign_mounts_ = true;
  if (has_mounts() && job.wants_hidden_cpus()) {
    job.hide_other_cpus(view_, setup_.cpuinfo);
  } else if (view_) {
    std::exchange(view_, std::nullopt)->unmount();
  }
  accept_mounts_as_ours();
}

Result<pid_t> ExecutionContext::fork_driver(guard::GuardedJob& job, const guard::JobSpec& spec) {
  if (uses_docker_ != (spec.container->runtime == guard::Runtime::docker))
    return fail("the job's kind of container has changed since its sandbox was made");
  // A hook may have changed the job.
  if (std::exchange(guard::view_of_this_job(), spec.container->view) != spec.container->view) worker_.stop();
  may_have_docker_container_ = uses_docker_;
  return outer_pid(TRY(job.fork_driver([&](const guard::Environment& variables, const guard::Cgroup* cgroup,
                                           Channel& parent) {
    guard::close_all_except({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, parent.fd(), sandbox_->parent.get(),
                             sandbox_->folder.get(), host_mounts_.get(), network()});
    return drive_container(
        {spec, user_, *sandbox_, setup_.policy, cgroup, variables, tag_, promised_disk_bytes_,
         view_.has_value(), host_mounts_.get(), network(), has_mounts()},
        parent);
  })));
}

Result<pid_t> ExecutionContext::fork_job(guard::GuardedJob& job, const guard::JobSpec& spec) {
  if (spec.own_network) TRY(make_network());
  if (spec.container) return fork_driver(job, spec);
  job.hold_allocations();
  if (!privileges().mounts && (user_.no_new_privileges || !guard::has_setuid_container_helpers()))
    job.allow_disabling_setuid();
  if (user_.own_ipc && !ipc_ && spec.survival != guard::Survival()) ipc_ = TRY(make_ipc_namespace());
  // Scripts name files after $$. So the job gets an outer id of ours, which no recent job has had.
  if (outer_proc_)
    (void)write_file_at(AT_FDCWD, "/proc/sys/kernel/ns_last_pid", std::to_string(unused_pid_ - 1));
  const pid_t pid = TRY(job.fork_paused([&](const guard::Environment& variables, int report_socket) {
    if (const Result<> entered = enter_network(network()); !entered)
      return guard::StartFailure{guard::StartStep::confine, entered.error()};
    if (ipc_ && std::exchange(user_.own_ipc, false) && setns(ipc_.get(), CLONE_NEWIPC) != 0)
      return guard::StartFailure{guard::StartStep::account,
                                 fail_errno("cannot join the job's IPC namespace")};
    if (user_.is_fenced && uses_docker_) fence_off_other_processes();  // a script outside the job's container
    // Otherwise a path such as /proc/self/fd/5 would reach the supervisor's folders.
    guard::close_all_except({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, report_socket});
    return exec_pool_job(spec, variables, user_, sandbox_->path());
  }));
  unused_pid_ = outer_pid(pid);
  return unused_pid_;
}

pid_t ExecutionContext::outer_pid(pid_t pid) const {
  if (!outer_proc_) return pid;
  const Fd process = guard::open_pidfd(pid).value_or({});
  const std::string info =
      read_file_at(outer_proc_.get(), fmt::format("self/fdinfo/{}", process.get())).value_or("");
  return static_cast<pid_t>(guard::keyed_number(info, "Pid").value_or(pid));
}

Result<> ExecutionContext::clear(bool keep_worker) {
  ready_ = false;
  ipc_.reset();
  if (!keep_worker || !worker_.is_idle() || !guard::descendants(worker_.pid()).empty()) {
    worker_.stop();
    guard::end_descendants();
    worker_.forget_the_dying();
  }
  if (std::exchange(may_have_docker_container_, false))
    remove_docker_container(setup_.policy.containers.engine, tag_, host_mounts_.get());
  network_.reset();
  const std::uint32_t project = disk_ ? disk_->project() : 0;
  disk_.reset();
  if (const std::optional<Sandbox> sandbox = std::exchange(sandbox_, std::nullopt)) {
    if (!sandbox->mount_point.empty()) TRY(unmount_all({sandbox->mount_point}));
    TRY(has_disk_terms_ ? remove_sandbox(*sandbox, host_mounts_.get(), project)
                        : guard::remove_tree(sandbox->parent.get(), sandbox->name));
  }
  return worker_.end_confinement();
}

Result<> ExecutionContext::renew() {
  if (is_filtered_) return fail("this process can no longer give a sandbox a project");
  if (has_foreign_mounts_ || mounts_have_changed()) return fail("the namespace has mounts that are not ours");
  TRY(unmount_all(std::exchange(mount_points_, {})));
  // An empty one is as good as new, and each unmount waits for all of the machine's CPUs.
  if (!has_own_shm_ || shm_is_empty()) return {};
  has_own_shm_ = false;
  return unmount_own_shm();
}

}  // namespace startd::root
