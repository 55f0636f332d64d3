#include "agent/guard/process_tree.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include "agent/guard/process.h"
#include "agent/guard/process_stat.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::guard {
namespace {

constexpr int kMaxPinningRounds = 50;

std::string read_proc(pid_t pid, std::string_view file) {
  return read_file(fmt::format("/proc/{}/{}", pid, file)).value_or("");
}

std::vector<pid_t> pids_in(const std::string& folder) {
  return parse_pids(join(list_folder(folder).value_or({}), " "));
}

std::vector<pid_t> children_of(pid_t pid) {
  std::string all;
  for (const pid_t thread : threads_of({pid})) all += read_proc(pid, fmt::format("task/{}/children", thread));
  return parse_pids(all);
}

ino_t pid_namespace_of(pid_t thread) {
  struct stat info {};
  return stat(fmt::format("/proc/{}/ns/pid", thread).c_str(), &info) == 0 ? info.st_ino : 0;
}

bool is_descendant(pid_t thread) {
  std::set<pid_t> seen;
  for (pid_t pid = parent_of(thread); pid > 0 && seen.insert(pid).second; pid = parent_of(pid)) {
    if (pid == getpid()) return true;
  }
  return false;
}

}  // namespace

std::vector<pid_t> descendants(pid_t spared) {
  const Result<std::string> own = read_file("/proc/thread-self/children");
  const bool kernel_lists_children = static_cast<bool>(own);
  std::map<pid_t, std::vector<pid_t>> children;
  if (kernel_lists_children) {
    children[getpid()] = parse_pids(*own);
  } else {
    for (const pid_t pid : pids_in("/proc")) children[parent_of(pid)].push_back(pid);
  }
  std::vector<pid_t> found{getpid()};
  std::set<pid_t> seen{getpid(), spared};
  for (std::size_t next = 0; next < found.size(); ++next) {
    const pid_t parent = found[next];
    for (const pid_t child : kernel_lists_children&& next > 0 ? children_of(parent) : children[parent]) {
      if (seen.insert(child).second) found.push_back(child);
    }
  }
  found.erase(found.begin());
  return found;
}

void stop_descendants(pid_t spared) {
  constexpr int kMostRounds = 100;
  std::set<pid_t> stopped;
  for (int round = 0; round < kMostRounds; ++round) {
    const std::size_t before = stopped.size();
    for (const pid_t pid : descendants(spared)) {
      if (stopped.insert(pid).second) kill(pid, SIGSTOP);
    }
    if (stopped.size() == before) return;
  }
}

void end_descendants() {
  for (pid_t reaped = 0; (reaped = waitpid(-1, nullptr, WNOHANG | __WALL)) >= 0;) {
    if (reaped > 0) continue;
    const std::vector<pid_t> living = descendants(0);
    for (const pid_t pid : living) kill(pid, SIGKILL);
    if (!living.empty()) waitpid(-1, nullptr, __WALL);
  }
}

pid_t parent_of(pid_t pid) {
  return static_cast<pid_t>(keyed_number(read_proc(pid, "status"), "PPid").value_or(0));
}

std::vector<pid_t> ids_of_thread(pid_t thread) {
  const std::string status = read_proc(thread, "status");
  const std::size_t line = status.find("\nNSpid:");
  if (line == std::string::npos) return {thread};
  return parse_pids(std::string_view(status).substr(line, status.find('\n', line + 1) - line));
}

pid_t descendant_known_as(pid_t id, pid_t caller) {
  if (id == 0) return caller;
  const std::vector<pid_t> own_ids = ids_of_thread(caller);
  if (own_ids.size() <= 1) return is_descendant(id) ? id : 0;
  if (id == own_ids.back()) return caller;
  const auto is_meant = [&](pid_t thread) {
    const std::vector<pid_t> ids = ids_of_thread(thread);
    return !ids.empty() && ids.back() == id && pid_namespace_of(thread) == pid_namespace_of(caller);
  };
  // Mostly it is a thread that the caller has just made.
  for (const bool everywhere : {false, true}) {
    const std::vector<pid_t> threads = threads_of(everywhere ? descendants(0) : std::vector{caller});
    const auto found = std::find_if(threads.rbegin(), threads.rend(), is_meant);
    if (found != threads.rend()) return *found;
  }
  return 0;
}

std::vector<pid_t> processes_with_variable(const std::string& entry) {
  std::vector<pid_t> found = pids_in("/proc");
  const std::string needle = '\0' + entry + '\0';
  std::erase_if(
      found, [&](pid_t pid) { return ('\0' + read_proc(pid, "environ")).find(needle) == std::string::npos; });
  return found;
}

std::vector<pid_t> threads_of(const std::vector<pid_t>& processes) {
  std::vector<pid_t> threads;
  for (const pid_t pid : processes) {
    for (const pid_t thread : pids_in(fmt::format("/proc/{}/task", pid))) threads.push_back(thread);
  }
  return threads;
}

char state_of(pid_t thread) { return ProcessStat::of_thread(thread).state(); }

int count_runnable(const std::vector<pid_t>& threads) {
  return static_cast<int>(
      std::count_if(threads.begin(), threads.end(), [](pid_t thread) { return state_of(thread) == 'R'; }));
}

CpuTime cpu_time_of(const std::vector<pid_t>& processes) {
  using Field = ProcessStat::Field;
  const auto ticks_per_second = static_cast<double>(sysconf(_SC_CLK_TCK));
  CpuTime time;
  for (const pid_t pid : processes) {
    const ProcessStat stat = ProcessStat::of_process(pid);
    const auto seconds = [&](Field field) {
      return static_cast<double>(stat.number(field)) / ticks_per_second;
    };
    time.user += seconds(Field::user_ticks) + seconds(Field::children_user_ticks);
    time.system += seconds(Field::system_ticks) + seconds(Field::children_system_ticks);
  }
  return time;
}

MemoryUse resident_memory_of(const std::vector<pid_t>& processes) {
  MemoryUse use;
  for (const pid_t pid : processes) {
    const std::string status = read_proc(pid, "status");
    const auto bytes = [&](std::string_view key) { return keyed_number(status, key).value_or(0) * kKiB; };
    use.bytes += bytes("RssAnon") + bytes("RssShmem");
    use.cache_bytes += bytes("RssFile");
  }
  return use;
}

std::int64_t proportional_memory_of(const std::vector<pid_t>& processes) {
  std::int64_t bytes = 0;
  for (const pid_t pid : processes) {
    const std::string totals = read_proc(pid, "smaps_rollup");
    const std::optional<std::int64_t> anonymous = keyed_number(totals, "Pss_Anon");
    bytes += anonymous ? (*anonymous + keyed_number(totals, "Pss_Shmem").value_or(0)) * kKiB
                       : resident_memory_of({pid}).bytes;
  }
  return bytes;
}

Result<> pin_descendants(pid_t spared, const CpuSet& cpus) {
  // A thread inherits its creator's CPUs, so we are done once a round finds nothing to change.
  Result<> outcome;
  bool changed = true;
  for (int round = 0; changed && round < kMaxPinningRounds; ++round) {
    changed = false;
    for (const pid_t thread : threads_of(descendants(spared))) {
      const CpuSet before = affinity_of(thread).value_or(cpus);
      if (before == cpus) continue;
      const Result<> pinned = set_affinity(thread, cpus);
      if (!pinned && pinned.error().code != ESRCH) outcome = pinned;
      changed = changed || affinity_of(thread).value_or(cpus) != before;
    }
  }
  return outcome;
}

}  // namespace startd::guard
