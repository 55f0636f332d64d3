#include "probes/base/program.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd {
namespace {

using Milliseconds = std::chrono::milliseconds;

class DeferredSigio {
 public:
  DeferredSigio() {
    sigset_t sigio;
    sigemptyset(&sigio);
    sigaddset(&sigio, SIGIO);
    pthread_sigmask(SIG_BLOCK, &sigio, &before_);
  }
  ~DeferredSigio() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  DeferredSigio(const DeferredSigio&) = delete;
  DeferredSigio& operator=(const DeferredSigio&) = delete;

 private:
  sigset_t before_{};
};

Result<Fd> file_holding(std::string_view content) {
  Fd file(memfd_create("input", MFD_CLOEXEC));
  if (!file) return fail_errno("cannot make a file in memory");
  TRY(write_all(file.get(), content));
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

// Leaves the child unreaped, so that the id of its group stays ours.
bool has_ended(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

// Reads once, and says whether that gave anything. Closes the pipe at its end.
bool collect(Fd& pipe, std::size_t limit, ProgramEnd& end) {
  std::array<char, 16384> buffer;
  const ssize_t count = read(pipe.get(), buffer.data(), buffer.size());
  if (count == 0) pipe.reset();
  if (count <= 0) return false;
  const std::size_t room = limit - end.output.size();
  end.passed_output_limit |= static_cast<std::size_t>(count) > room;
  end.output.append(buffer.data(), std::min<std::size_t>(count, room));
  return true;
}

void watch(const Program& program, pid_t pid, Fd& pipe, ProgramEnd& end) {
  const auto deadline = std::chrono::steady_clock::now() + program.time_limit;
  const Fd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  // Kernels before 5.3 have no event for a process's end.
  const Milliseconds longest_wait(process ? 3'600'000 : 20);
  while (!has_ended(pid)) {
    const auto left = std::chrono::ceil<Milliseconds>(deadline - std::chrono::steady_clock::now());
    end.timed_out = left.count() <= 0;
    if (end.timed_out) return;
    std::array<pollfd, 3> events{
        {{pipe.get(), POLLIN}, {program.cancel_fd, POLLIN}, {process.get(), POLLIN}}};
    poll(events.data(), events.size(), static_cast<int>(std::min(left, longest_wait).count()));
    if (events[0].revents != 0 && collect(pipe, program.output_limit, end) && program.on_output)
      program.on_output(end.output);
    if (events[1].revents != 0 || (end.passed_output_limit && program.stop_past_output_limit)) return;
  }
}

// A site's script must not inherit the agent's shelter from the out-of-memory killer.
void expose_to_oom_killer(pid_t pid) {
  constexpr useconds_t kLongestPause = 500'000;
  if (!read_file("/proc/self/oom_score_adj").value_or("").starts_with('-')) return;
  // The file is ours only once the exec is well under way, and never for a setuid program.
  for (useconds_t pause = 100; pause < kLongestPause && !has_ended(pid); pause *= 2) {
    const bool is_loaded = !read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("hidden").empty();
    if (write_file_at(AT_FDCWD, fmt::format("/proc/{}/oom_score_adj", pid), "0") || is_loaded) return;
    usleep(pause);
  }
}

}  // namespace

Result<pid_t> spawn_program(const Program& program, int input, int output, int errors) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (errors >= 0) {
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  } else if (program.errors == Program::Errors::with_output) {
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  } else if (program.errors == Program::Errors::dropped) {
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  }
  if (!program.working_folder.empty())
    posix_spawn_file_actions_addchdir_np(&actions, program.working_folder.c_str());
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const std::vector<std::string> environment = to_assignments(program.environment);
  pid_t pid = 0;
  const auto start = program.search_path ? posix_spawnp : posix_spawn;
  const int error = start(&pid, program.arguments[0].c_str(), &actions, &attributes,
                          exec_array(program.arguments).data(), exec_array(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return system_error(error, "cannot run " + printable(program.arguments[0]));
  expose_to_oom_killer(pid);
  return pid;
}

std::string ProgramEnd::describe() const {
  if (timed_out) return "ran past its time limit";
  if (WIFSIGNALED(wait_status)) return fmt::format("was killed by signal {}", WTERMSIG(wait_status));
  return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
}

Result<ProgramEnd> run_program(const Program& program) {
  const Fd input = TRY(file_holding(program.input));
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot make a pipe");
  Fd reading(ends[0]);
  Fd writing(ends[1]);
  fcntl(reading.get(), F_SETFL, O_NONBLOCK);

  const DeferredSigio deferred;
  const pid_t pid = TRY(spawn_program(program, input.get(), writing.get()));
  writing.reset();
  ProgramEnd end;
  watch(program, pid, reading, end);
  kill(-pid, SIGKILL);
  kill(pid, SIGKILL);  // it may have left its group
  while (waitpid(pid, &end.wait_status, 0) < 0) {
    if (errno != EINTR) return fail_errno("cannot wait for {}", printable(program.arguments[0]));
  }
  while (reading && !end.passed_output_limit && collect(reading, program.output_limit, end)) continue;
  return end;
}

}  // namespace startd
