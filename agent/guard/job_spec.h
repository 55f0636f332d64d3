// What to start and what to hold it to, as plain values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/guard/container_spec.h"
#include "probes/cpu/cpu_set.h"

namespace startd::guard {

struct OversubscriptionRule {
  double factor = 2;
  double grace_seconds = 60;
  bool ends_job = false;
};

struct CpuAssignment {
  CpuSet own;
  CpuSet borrowed;     // idle CPUs; used only by a job that is really movable
  int numa_node = -1;  // of a one-CPU job that has others to go to; when it changes, the job's memory follows

  bool operator==(const CpuAssignment&) const = default;
};

// The same for local and pool jobs. A limit of 0 is no limit.
struct Guard {
  CpuAssignment cpus;
  int cpu_count = 1;  // the slot's Cpus
  bool pin = true;
  CpuSet unpinned_cpus;  // where a job that is not pinned may run; empty: wherever we may
  // It may lose CPUs, by a move or because it borrows. JobStatus::movable says whether that is safe.
  bool movable = false;
  bool hide_other_cpus = true;  // only for a pinned job, and only as root
  CpuSet memory_nodes;          // empty: memory follows first touch
  std::int64_t memory_limit_bytes = 0;
  std::int64_t memory_soft_limit_bytes = 0;   // past it, first to be reclaimed from; needs a cgroup
  bool allow_swap = false;                    // beyond the memory limit
  std::int64_t process_limit = 0;             // processes and threads
  std::vector<std::uint64_t> hidden_devices;  // character devices, as dev_t; needs a cgroup
  // NAME=value, in place of the job's own, if those devices really are hidden.
  std::vector<std::string> variables_if_hidden;
  OversubscriptionRule oversubscription;
  // RLIMIT_NPROC where no cgroup counts its processes, which leaves the rest to an agent of the same account.
  std::int64_t account_process_limit = 0;
  std::int64_t task_table =
      0;  // what all jobs can have, if process_limit is only the default: see task_table.h
  std::int64_t open_file_limit = 0;  // of all its processes, while the kernel's table runs short
};

// For a resource limit of a job: as high as the supervisor's hard limit.
constexpr std::int64_t kNoLimit = -1;

// Which processes outlive a program of a job, for the next one to find. By default none does.
struct Survival {
  bool of_all = false;                           // these become the elders
  std::optional<std::int64_t> of_all_at_status;  // the program's wait status
  bool of_elders = false;                        // and their descendants

  bool operator==(const Survival&) const = default;
};

struct JobSpec {
  // A job starts once for each number. A higher one starts it again in the same sandbox after it exited.
  int attempt = 1;
  std::string executable;                // relative to the working folder; PATH is not searched
  std::vector<std::string> arguments;    // from argv[0] on
  std::vector<std::string> environment;  // NAME=value
  std::string working_folder;            // relative to the sandbox
  // Opened as the job's user, relative to the working folder. Empty is /dev/null.
  std::string input;
  std::string output;
  std::string error;
  bool append = false;
  std::string environment_file;  // gets the environment that the job starts with; empty for none
  int nice = 0;                  // an increment
  std::optional<std::int64_t> core_limit_bytes;
  std::optional<std::int64_t> stack_limit_bytes;
  std::optional<std::int64_t> address_space_bytes;  // a hard limit
  bool own_network = false;                         // which is only a loopback
  Survival survival;
  Guard guard;
  std::optional<ContainerSpec> container;
};

}  // namespace startd::guard
