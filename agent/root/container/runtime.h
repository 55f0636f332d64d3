// What a container's driver needs of Apptainer or Docker. Every call may block.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "agent/root/container/door.h"
#include "agent/root/supervisor/launcher.h"
#include "agent/root/supervisor/pool_process.h"

namespace startd::root {

struct ContainerJob {
  const guard::JobSpec& spec;
  const PoolUser& user;
  const Sandbox& sandbox;
  const LaunchPolicy& policy;
  const guard::Cgroup* cgroup;  // null if it has none
  const guard::Environment& more_variables;
  std::string tag;
  std::int64_t promised_disk_bytes = 0;
  bool hides_other_cpus = false;
  int host_mounts = -1;  // the mount namespace that the supervisor has left
  int network = -1;      // the job's own, if it has one; images are pulled outside it
  bool has_mounts = false;
};

using Streams = std::array<Fd, 3>;

class ContainerRuntime {
 public:
  virtual ~ContainerRuntime() = default;

  virtual std::string version() = 0;
  // Fetches the image if need be, and starts a child that runs the door's init in it. That child's
  // complaints go to `errors`. After a failure and try_itself(), it may be called again.
  virtual Result<pid_t> start(const Streams& streams, int errors) = 0;
  // With the process that waits to become the job. Fills in the arguments and streams, and any `ports`.
  virtual Result<> confine(pid_t job, const Streams& streams, Door::Admission& admission,
                           std::vector<guard::ServicePort>& ports) = 0;
  // The same for a later child of the container's first process.
  virtual Result<> confine_guest(pid_t /*guest*/) { return {}; }
  // Once the job has started, or has failed to.
  virtual void tidy_up() {}
  // Once it has ended, with this wait status. Gives the one to report.
  virtual int finish(pid_t child, int wait_status) = 0;
  // After a failure: whether an image that holds nothing runs, which puts the blame on the job's.
  virtual Result<> try_itself() = 0;
};

std::unique_ptr<ContainerRuntime> make_apptainer(const ContainerJob& job, const Door& door);
std::unique_ptr<ContainerRuntime> make_docker(const ContainerJob& job);

// The end of what a runtime has printed, as one line.
std::string last_words(std::string_view output);
// A file in memory for that.
Result<Fd> make_output_file();
std::string read_output_file(int file);
// Those that the sandbox has. Fails if the job has put a link in the place of one.
Result<std::vector<std::string>> present_scratch_mounts(const ContainerJob& job);

// While one lives, files are opened with the rights of this account.
class ActingAs {
 public:
  explicit ActingAs(const Account& account);
  ~ActingAs();
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
};

}  // namespace startd::root
