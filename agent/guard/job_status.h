// A snapshot of a job. Each one is complete, so a reader may miss any but the last.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "agent/guard/container_spec.h"
#include "agent/guard/disk_terms.h"
#include "probes/base/result.h"
#include "probes/cpu/cpu_set.h"

namespace startd::guard {

// The numbers of these enumerations travel between releases: add only at the end.
enum class Enforcement { affinity, cgroup1, cgroup2 };

enum class Phase {
  preparing,  // the supervisor has not answered yet
  ready,      // the sandbox exists
  running,
  suspended,
  exited,  // none of its processes is left
  failed,  // it never ran
};

enum class StartStep {
  request,
  account,
  sandbox,
  confine,
  working_folder,
  input,
  output,
  error_output,
  exec,
  group,
  apptainer,  // the runtime is broken, or has lost the job
  apptainer_image,
  docker,
  docker_image,
  inside_container,
};

// Why the guard ended a job. `shortage`: the kernel killed it for memory that the node lacked.
// `lost_writes`: the disk has failed to store what the job's own file system had accepted.
enum class Overrun { none, memory, processes, threads, shortage, disk, open_files, lost_writes };

struct Usage {
  double wall_seconds = 0;
  double user_seconds = 0;
  double system_seconds = 0;
  double cpus = 0;                     // CpusUsage: mean since the start
  double recent_cpus = 0;              // between the last two samples, for load averages
  double threads = 0;                  // ThreadsUsage: mean runnable threads
  int busy_threads = 0;                // the usual number of them while there were too many
  std::int64_t memory_bytes = 0;       // without file cache
  std::int64_t peak_memory_bytes = 0;  // likewise
  std::int64_t disk_bytes = 0;         // of the sandbox
  std::int64_t disk_files = 0;
  int processes = 0;
};

struct JobStatus {
  Phase phase = Phase::preparing;
  int attempt = 0;
  StartStep failed_step = StartStep::request;
  Error failure;  // with errno, where there is one

  std::string account;  // who it really runs as
  uid_t uid = 0;
  gid_t gid = 0;
  std::string home;

  pid_t pid = 0;          // as the agent sees it
  double start_time = 0;  // seconds since 1970
  double exit_time = 0;
  int wait_status = 0;  // as from wait(); not known for an adopted job
  Overrun overrun = Overrun::none;
  bool oversubscribed = false;
  bool is_told_to_end = false;  // with the whole agent, by the batch system around it

  Enforcement enforcement = Enforcement::affinity;
  bool hides_devices = false;
  bool movable = false;  // it cannot be harmed by losing a CPU
  CpuSet cpus;           // where it may run now, borrowed CPUs included; empty if it is not pinned
  // Its peak memory in coarse steps, if that would follow it to another NUMA node. Never said by 0.1.0.
  std::int64_t portable_mib = 0;
  Usage usage;
  std::int64_t disk_shared_bytes = 0;     // beside disk_taken: reflinked, so its removal would not free them
  Room disk_taken;                        // of the file system of EXECUTE, in whole blocks
  std::int64_t disk_survey = 0;           // the number of the last one that it has answered
  std::int64_t disk_free_after_trim = 0;  // bytes, if that survey has trimmed a cache
  DiskWish disk_wish;
  bool found_disk_full = false;         // when it failed
  std::vector<ServicePort> host_ports;  // of its container
  std::string runtime_version;          // only after a trial

  // What was asked for and could not be done here, for the log. The list only grows.
  std::vector<std::string> notes;
};

// The value of CpuEnforcement.
std::string_view to_string(Enforcement enforcement);

// "ran 8 busy threads on 1 CPU; request 8"
std::string oversubscription_advice(const Usage& usage, int cpu_count);

}  // namespace startd::guard
