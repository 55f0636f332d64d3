// Finds and measures processes through /proc. A process may end at any time; it is then left out.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "probes/base/result.h"
#include "probes/cpu/cpu_set.h"

namespace startd::guard {

struct CpuTime {
  double user = 0;
  double system = 0;

  double total() const { return user + system; }
};

struct MemoryUse {
  std::int64_t bytes = 0;  // anonymous and shared memory
  std::int64_t cache_bytes = 0;
};

// All processes below this single-threaded one, apart from `spared` and those below it.
std::vector<pid_t> descendants(pid_t spared);
// Until no new one appears. A fork bomb would refill the place of each process that is killed.
void stop_descendants(pid_t spared);
// For a subreaper: kills and reaps all of them.
void end_descendants();
// 0 if it is gone.
pid_t parent_of(pid_t pid);
// In each PID namespace, from ours down to its own.
std::vector<pid_t> ids_of_thread(pid_t thread);
// The thread that `caller`, one of our descendants, means by `id`: 0 is itself, and other ids are those of
// its PID namespace. 0 if that is no thread of a descendant.
pid_t descendant_known_as(pid_t id, pid_t caller);
// The letter that ps shows for this thread, or 0.
char state_of(pid_t thread);
// The processes that were started with this NAME=value in their environment. Reads every process: slow.
std::vector<pid_t> processes_with_variable(const std::string& entry);

std::vector<pid_t> threads_of(const std::vector<pid_t>& processes);
int count_runnable(const std::vector<pid_t>& threads);
// Includes the children that they have reaped.
CpuTime cpu_time_of(const std::vector<pid_t>& processes);
// A page that several of them share counts once for each.
MemoryUse resident_memory_of(const std::vector<pid_t>& processes);
// Counts each page once, at the cost of walking the page tables.
std::int64_t proportional_memory_of(const std::vector<pid_t>& processes);

// Pins every thread of descendants(spared), also those born meanwhile.
Result<> pin_descendants(pid_t spared, const CpuSet& cpus);

}  // namespace startd::guard
