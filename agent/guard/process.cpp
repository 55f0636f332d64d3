#include "agent/guard/process.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>
#include <csignal>
#include <cstring>
#include <ctime>

#include "agent/guard/process_stat.h"
#include "probes/base/files.h"
#include "probes/base/text.h"
#include "probes/host/privileges.h"

namespace startd::guard {
namespace {

// <linux/sched.h> has these, but clashes with <sched.h>.
struct CloneArguments {
  std::uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls, set_tid,
      set_tid_size, cgroup;
};
constexpr std::uint64_t kCloneIntoCgroup = 0x200000000;

using MaskWord = unsigned long;
constexpr int kMaskWordBits = sizeof(MaskWord) * CHAR_BIT;
constexpr int kMaskWords = 8192 / kMaskWordBits;  // the most that a kernel can be built for

pid_t clone_plainly(std::uint64_t namespaces) {
  if (namespaces == 0) return fork();
#ifdef __s390__
  return static_cast<pid_t>(syscall(SYS_clone, 0, namespaces | SIGCHLD, 0, 0, 0));
#else
  return static_cast<pid_t>(syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0));
#endif
}

void close_between(unsigned first, unsigned last) {
  if (first > last || syscall(SYS_close_range, first, last, 0) == 0) return;
  for (const std::string& name : list_folder("/proc/self/fd").value_or({})) {
    const std::int64_t fd = parse_integer(name).value_or(-1);
    if (fd >= first && fd <= last) close(static_cast<int>(fd));
  }
}

double seconds_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

}  // namespace

void exit_with(const LastWords& last_words, const Error& why) {
  if (last_words) last_words(why);
  _exit(EXIT_FAILURE);
}

Result<pid_t> fork_into(std::uint64_t namespaces, int cgroup, const LastWords& refused) {
  if (cgroup >= 0) {
    CloneArguments arguments{.flags = namespaces | kCloneIntoCgroup,
                             .exit_signal = SIGCHLD,
                             .cgroup = static_cast<std::uint64_t>(cgroup)};
    const auto pid = static_cast<pid_t>(syscall(SYS_clone3, &arguments, sizeof arguments));
    if (pid >= 0) return pid;
    // Old kernels and the system call filters of containers refuse clone3() in these ways.
    if (errno != ENOSYS && errno != E2BIG && errno != EINVAL && errno != EPERM) {
      return fail_errno("cannot start a process in its cgroup");
    }
  }
  const pid_t pid = clone_plainly(namespaces);
  if (pid < 0) return fail_errno("cannot start a process");
  if (pid != 0 || cgroup < 0) return pid;
  if (const Result<> entered = write_file_at(cgroup, "cgroup.procs", "0"); !entered)
    exit_with(refused, entered.error());
  return 0;
}

int wait_for_child(pid_t pid) {
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

std::string describe_exit(int wait_status) {
  return WIFSIGNALED(wait_status) ? fmt::format("signal {}", WTERMSIG(wait_status))
                                  : fmt::format("exit code {}", WEXITSTATUS(wait_status));
}

bool has_children() {
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

std::optional<EndedChild> reap_child() {
  EndedChild child;
  child.pid = wait4(-1, &child.wait_status, WNOHANG | __WALL, &child.usage);
  return child.pid > 0 ? std::optional(child) : std::nullopt;
}

Result<Fd> open_pidfd(pid_t pid) {
  Fd fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!fd) return fail_errno("cannot watch process {}", pid);
  return fd;
}

void close_all_except(std::vector<int> kept) {
  std::sort(kept.begin(), kept.end());
  unsigned first = 0;
  for (const int fd : kept) {
    if (fd < 0) continue;
    if (fd > 0) close_between(first, fd - 1);
    first = fd + 1;
  }
  close_between(first, UINT_MAX);
}

void leave_descriptors_behind(std::vector<int> kept) {
  const int null = open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (std::find(kept.begin(), kept.end(), stream) != kept.end()) continue;
    dup2(null, stream);
    kept.push_back(stream);
  }
  close_all_except(std::move(kept));
}

void reset_signals() {
  for (int number = 1; number < NSIG; ++number) (void)std::signal(number, SIG_DFL);
  unblock_signals();
}

void unblock_signals() {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

sigset_t block_signals(const std::vector<int>& signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : signals) sigaddset(&set, number);
  sigprocmask(SIG_BLOCK, &set, nullptr);
  return set;
}

Result<Fd> watch_signals(const std::vector<int>& signals) {
  const sigset_t set = block_signals(signals);
  Fd fd(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd) return fail_errno("cannot watch for signals");
  return fd;
}

int next_signal(int signals) {
  signalfd_siginfo info{};
  return read(signals, &info, sizeof info) == sizeof info ? static_cast<int>(info.ssi_signo) : 0;
}

void set_process_title(const std::string& name, const std::string& detail) {
  prctl(PR_SET_NAME, name.c_str());
  // The kernel shows the memory of the original arguments, which stays in its place, also in a fork.
  static const ProcessStat stat = ProcessStat::of_self();
  const std::int64_t start = stat.number(ProcessStat::Field::arguments_start);
  const std::int64_t room = stat.number(ProcessStat::Field::arguments_end) - start;
  if (start <= 0 || room <= 0) return;
  const std::string title = std::ssize(name) + 1 + std::ssize(detail) < room ? name + " " + detail : name;
  char* arguments = reinterpret_cast<char*>(start);
  std::memset(arguments, 0, room);
  title.copy(arguments, room - 1);
}

void cap_limit(int resource, std::int64_t most) {
  rlimit limit{};
  if (most <= 0 || getrlimit(resource, &limit) != 0) return;
  limit = {std::min<rlim_t>(limit.rlim_cur, most), std::min<rlim_t>(limit.rlim_max, most)};
  setrlimit(resource, &limit);
}

void set_oom_score(int adjustment) {
  (void)write_file_at(AT_FDCWD, "/proc/self/oom_score_adj", std::to_string(adjustment));
}

Result<CpuSet> affinity_of(pid_t thread) {
  std::vector<MaskWord> mask(kMaskWords);
  const long bytes = syscall(SYS_sched_getaffinity, thread, mask.size() * sizeof(MaskWord), mask.data());
  if (bytes < 0) return fail_errno("cannot read the CPUs of process {}", thread);
  CpuSet cpus;
  for (int cpu = 0; cpu < bytes * CHAR_BIT; ++cpu) {
    if ((mask[cpu / kMaskWordBits] >> (cpu % kMaskWordBits) & 1) != 0) cpus.insert(cpu);
  }
  return cpus;
}

Result<> set_affinity(pid_t thread, const CpuSet& cpus) {
  std::vector<MaskWord> mask(std::max(kMaskWords, cpus.last() / kMaskWordBits + 1),
                             cpus.empty() ? ULONG_MAX : 0);
  for (const int cpu : cpus) mask[cpu / kMaskWordBits] |= MaskWord{1} << (cpu % kMaskWordBits);
  const auto bind = [&] {
    const long outcome = syscall(SYS_sched_setaffinity, thread, mask.size() * sizeof(MaskWord), mask.data());
    return outcome == 0 ? 0 : errno;
  };
  int error = bind();
  // Root in a container has no CAP_SYS_NICE, but may act as the thread's owner. libc would change all
  // threads.
  struct stat owner {};
  if (error == EPERM && privileges().switches_users &&
      stat(fmt::format("/proc/{}", thread).c_str(), &owner) == 0 &&
      syscall(SYS_setresuid, -1, owner.st_uid, -1) == 0) {
    error = bind();
    syscall(SYS_setresuid, -1, 0, -1);
  }
  if (error == 0) return {};
  return system_error(error, fmt::format("cannot pin the job to CPUs {}", cpus.to_string()));
}

double monotonic_seconds() { return seconds_on(CLOCK_MONOTONIC); }

double seconds_since_1970() { return seconds_on(CLOCK_REALTIME); }

int milliseconds_until(double monotonic) {
  return static_cast<int>(std::clamp(std::ceil((monotonic - monotonic_seconds()) * 1000), 0.0, 3.6e6));
}

std::optional<std::int64_t> keyed_number(std::string_view text, std::string_view key) {
  for (std::size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    const std::string_view rest = text.substr(at + key.size());
    if ((at > 0 && text[at - 1] != '\n') || rest.empty() || (rest[0] != ':' && !is_space(rest[0]))) continue;
    const std::string_view digits = rest.substr(std::min(rest.find_first_not_of(": \t"), rest.size()));
    std::int64_t value = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec == std::errc()) return value;
  }
  return std::nullopt;
}

std::vector<pid_t> parse_pids(std::string_view text) {
  std::vector<pid_t> pids;
  for (const std::string& word : split(text, kWhitespace)) {
    // A process outside our PID namespace is listed as 0, which kill() would take for our own group.
    if (const std::int64_t pid = parse_integer(word).value_or(0); pid > 0)
      pids.push_back(static_cast<pid_t>(pid));
  }
  return pids;
}

}  // namespace startd::guard
