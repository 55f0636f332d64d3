#include "slots/config/program_output.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <ctime>

#include "probes/base/arguments.h"
#include "probes/base/fd.h"
#include "slots/config/limits.h"

namespace startd::config {
namespace {

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::int64_t monotonic_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * std::int64_t{1000} + now.tv_nsec / 1'000'000;
}

// In a process group of its own, and without the signals that our caller blocks or ignores.
Result<pid_t> spawn_writing_to(int output, const std::vector<std::string>& arguments,
                               const Environment& environment) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

  pid_t pid = 0;
  const int code = posix_spawnp(&pid, arguments.front().c_str(), &actions, &attributes,
                                c_strings(arguments).data(), c_strings(to_assignments(environment)).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) return system_error(code, "cannot start it");
  return pid;
}

Error too_slow() { return fail("it did not finish in {} seconds", kCommandTimeoutSeconds); }

Result<std::string> read_until(int fd, std::int64_t deadline) {
  std::string output;
  std::array<char, 16384> buffer;
  while (output.size() <= kMaxSourceBytes) {
    const std::int64_t left = deadline - monotonic_milliseconds();
    if (left <= 0) return too_slow();
    pollfd wanted = {fd, POLLIN, 0};
    if (poll(&wanted, 1, static_cast<int>(left)) <= 0) continue;
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (count == 0) return output;
    if (count > 0) output.append(buffer.data(), count);
  }
  return fail("it printed more than {}", format_size(kMaxSourceBytes));
}

// Its output has ended, so it is almost always about to exit.
Result<int> wait_until(pid_t pid, std::int64_t deadline) {
  while (monotonic_milliseconds() < deadline) {
    int status = 0;
    const pid_t ended = waitpid(pid, &status, WNOHANG);
    if (ended == pid) return status;
    if (ended < 0) return fail_errno("cannot wait for it");
    poll(nullptr, 0, 1);
  }
  return too_slow();
}

Result<std::string> run_for_output(const std::vector<std::string>& arguments,
                                   const Environment& environment) {
  std::array<int, 2> ends;
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot make a pipe");
  const Fd reading(ends[0]);
  Fd writing(ends[1]);
  const pid_t pid = TRY(spawn_writing_to(writing.get(), arguments, environment));
  writing.reset();

  const std::int64_t deadline = monotonic_milliseconds() + kCommandTimeoutSeconds * 1000;
  Result<std::string> output = read_until(reading.get(), deadline);
  const Result<int> status = output ? wait_until(pid, deadline) : output.error();
  if (!status) {
    if (status.error().code != ECHILD) kill(-pid, SIGKILL);
    waitpid(pid, nullptr, 0);
    return status.error();
  }
  if (WIFSIGNALED(*status)) return fail("it was ended by signal {}", WTERMSIG(*status));
  if (WEXITSTATUS(*status) != 0) return fail("it exited with status {}", WEXITSTATUS(*status));
  return output;
}

}  // namespace

Result<std::string> program_output(const std::vector<std::string>& arguments,
                                   const Environment& environment) {
  if (arguments.empty()) return fail("the command is empty");
  return in_context("the command " + arguments.front(), run_for_output(arguments, environment));
}

}  // namespace startd::config
