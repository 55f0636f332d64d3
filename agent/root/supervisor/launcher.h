// The root side of pool jobs: checks each request of the daemon and finds or forks a supervisor for it.
//
// Use it from a single-threaded process, and make it before forking the daemon: it may move that process
// to another cgroup. Supervisors are its children and outlive it. Without root, jobs run as the caller.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/guard/container_spec.h"
#include "agent/guard/enforcement.h"
#include "agent/root/supervisor/ticket_desk.h"
#include "probes/base/channel.h"

namespace startd::root {

struct LaunchPolicy {
  // For sockets and records; made if need be. It must be ours alone, and so should the folder above it.
  std::string jobs_folder;
  std::vector<std::string> execute_folders;  // absolute; the only places for sandboxes
  std::vector<std::string> elder_folders;    // the launcher fills this in; see elder_jobs.h
  uid_t daemon_uid = 0;
  gid_t daemon_gid = 0;
  guard::CgroupOptions cgroups;
  std::vector<std::string> mount_under_scratch;  // what a job may ask for; /tmp becomes SANDBOX/tmp
  bool private_dev_shm = true;
  bool use_pid_namespaces = false;  // shared accounts always get one
  bool fence_processes = true;
  bool no_new_privileges = false;  // DISABLE_SETUID
  // A batch system sends it to every process of its job, and the daemon then evicts ours in good order.
  bool leaves_sigterm_to_daemon = false;
  guard::ContainerPolicy containers;
  TicketPolicy tickets;
};

// Runs in a child of the supervisor as the job's user, in the sandbox. Any result but 0 is that process's
// exit status. After 0 it may be called again, also for the next job of the series.
using Worker = std::function<int(Fd)>;

// For after a change of cgroups, at which the kernel may have reset it.
void restore_starting_affinity();

class Launcher {
 public:
  // Starts a sweep.
  static Result<Launcher> create(LaunchPolicy policy, Worker worker);
  Launcher(Launcher&&) noexcept;
  Launcher& operator=(Launcher&&) noexcept;
  ~Launcher();

  // For later jobs. The jobs folder and the cgroup options stay as they were.
  void set_policy(LaunchPolicy policy);
  guard::Enforcement enforcement() const;

  // Whether a message came from supervisor_link.h: those have the field "launch".
  static bool is_request(const ChannelMessage& message);
  // A refusal is returned for the log, and also reaches the link as a failed status.
  Result<> handle(ChannelMessage message);

  // Call for every child that was reaped. Sweeps if it was a supervisor that did not finish its work.
  void child_ended(pid_t pid, int wait_status);
  // Forks a child that removes the processes, cgroups, sandboxes and sockets of jobs whose supervisor is
  // dead.
  void sweep();

 private:
  struct State;
  explicit Launcher(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace startd::root
