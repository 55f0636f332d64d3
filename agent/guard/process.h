// Small steps on processes, as the kernel offers them.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/fd.h"
#include "probes/base/result.h"
#include "probes/cpu/cpu_set.h"

namespace startd::guard {

// Runs in a child that cannot enter its cgroup, just before it exits.
using LastWords = std::function<void(const Error&)>;
[[noreturn]] void exit_with(const LastWords& last_words, const Error& why);

// Like fork(), for a single-threaded process. The child gets the new `namespaces` (CLONE_NEW...), and
// starts inside the cgroup v2 group `cgroup` if that is an open folder.
Result<pid_t> fork_into(std::uint64_t namespaces, int cgroup = -1, const LastWords& refused = {});
// Returns its wait status.
int wait_for_child(pid_t pid);
// "exit code 0", "signal 9"
std::string describe_exit(int wait_status);

struct EndedChild {
  pid_t pid = 0;
  int wait_status = 0;
  rusage usage{};
};

// Neither of these waits.
bool has_children();
std::optional<EndedChild> reap_child();

Result<Fd> open_pidfd(pid_t pid);

// Closes every descriptor but these. The Fd objects that owned them must never be destroyed.
void close_all_except(std::vector<int> kept);
// Points the standard streams at /dev/null and closes every other descriptor but `kept`.
void leave_descriptors_behind(std::vector<int> kept);

// Every signal unblocked, with its default action.
void reset_signals();
void unblock_signals();
sigset_t block_signals(const std::vector<int>& signals);
// Blocks the signals and returns a descriptor to read them from.
Result<Fd> watch_signals(const std::vector<int>& signals);
// The next one that has arrived, or 0.
int next_signal(int signals);

// What ps shows. `detail` is left out if the original command line was too short for it.
void set_process_title(const std::string& name, const std::string& detail);
// Lowers the soft and the hard limit to at most this. 0 leaves them alone.
void cap_limit(int resource, std::int64_t most);
// Works only where we may; -1000 shields from the out-of-memory killer.
void set_oom_score(int adjustment);

Result<CpuSet> affinity_of(pid_t thread);
// The empty set stands for every CPU.
Result<> set_affinity(pid_t thread, const CpuSet& cpus);

double monotonic_seconds();
double seconds_since_1970();
// For poll(), rounded up.
int milliseconds_until(double monotonic);

// The number after `key` in a file of lines such as "anon 4096" or "PPid:\t1".
std::optional<std::int64_t> keyed_number(std::string_view text, std::string_view key);
std::vector<pid_t> parse_pids(std::string_view text);

}  // namespace startd::guard
