#include "agent/root/supervisor/pool_process.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/guard/interpreter.h"
#include "agent/guard/process.h"
#include "probes/base/arguments.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::root {
namespace {

Result<> enter_folder(const std::string& path) {
  if (!path.empty() && chdir(path.c_str()) != 0) return fail_errno("cannot enter {}", printable(path));
  return {};
}

// As the user, so that no limit rises above ours.
void lower_limit(int resource, std::optional<std::int64_t> bytes) {
  rlimit limit{};
  if (!bytes || getrlimit(resource, &limit) != 0) return;
  limit.rlim_cur = std::min(*bytes < 0 ? RLIM_INFINITY : static_cast<rlim_t>(*bytes), limit.rlim_max);
  setrlimit(resource, &limit);
}

// The stream is /dev/null so far.
Result<> open_stream(int stream, const std::string& path, int flags) {
  if (path.empty()) return {};
  const Fd file = TRY(open_at(AT_FDCWD, path, flags | O_NOCTTY, 0666));
  if (dup2(file.get(), stream) < 0) return fail_errno("cannot open {}", path);
  return {};
}

std::optional<guard::StartFailure> open_streams(const guard::JobSpec& spec) {
  // Both append, so output and error may be one file.
  const int writing = O_WRONLY | O_CREAT | O_APPEND | (spec.append ? 0 : O_TRUNC);
  Result<> opened = open_stream(STDIN_FILENO, spec.input, O_RDONLY);
  if (!opened) return guard::StartFailure{guard::StartStep::input, opened.error()};
  opened = open_stream(STDOUT_FILENO, spec.output, writing);
  if (!opened) return guard::StartFailure{guard::StartStep::output, opened.error()};
  opened = open_stream(STDERR_FILENO, spec.error, writing);
  if (!opened) return guard::StartFailure{guard::StartStep::error_output, opened.error()};
  return std::nullopt;
}

}  // namespace

void record_environment(const std::string& path, const guard::Environment& environment) {
  std::string text;
  for (const std::string& variable : environment) {
    const std::string_view quote = variable.find_first_of(" \t\r\n'") == std::string::npos ? "" : "'";
    text.append(text.empty() ? "" : " ").append(quote);
    for (const char c : variable) text.append(c == '\'' ? 2 : 1, c);
    text.append(quote);
  }
  const Result<Fd> file =
      open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK, 0644);
  if (file) (void)write_all(file->get(), text + "\n");
}

// A namespace's first process ignores signals that would end any other, so that is one of those that wait.
Result<> hide_other_processes() {
  if (unshare(CLONE_NEWPID | CLONE_NEWNS) != 0) return fail_errno("cannot make a PID namespace");
  for (int waiting = 0; waiting < 2; ++waiting) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (const pid_t child = TRY(guard::fork_into(0)); child != 0) {
      guard::close_all_except({});
      const int status = guard::wait_for_child(child);
      _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
    }
  }
  return mount_own_proc();
}

Result<> leave_supervisor(const PoolUser& user, int oom_score) {
  setsid();
  guard::set_oom_score(oom_score);
  guard::unblock_signals();
  umask(022);
  if (user.own_ipc && unshare(CLONE_NEWIPC) != 0) return fail_errno("cannot make an IPC namespace");
  return become_account(user.account, user.no_new_privileges);
}

guard::StartFailure exec_pool_job(const guard::JobSpec& spec, const guard::Environment& more_variables,
                                  const PoolUser& user, const std::string& sandbox) {
  if (const Result<> left = leave_supervisor(user, kJobOomScore); !left)
    return {guard::StartStep::account, left.error()};
  if (spec.nice > 0) setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + std::min(spec.nice, 40));
  lower_limit(RLIMIT_CORE, spec.core_limit_bytes);
  lower_limit(RLIMIT_STACK, spec.stack_limit_bytes);
  if (const Result<> entered = enter_folder(sandbox); !entered)
    return {guard::StartStep::sandbox, entered.error()};
  if (const Result<> entered = enter_folder(spec.working_folder); !entered) {
    return {guard::StartStep::working_folder, entered.error()};
  }
  if (std::optional<guard::StartFailure> failure = open_streams(spec)) return *std::move(failure);

  // Mostly there are none, and each page that a child writes to is copied first.
  const guard::Environment extended =
      more_variables.empty() ? guard::Environment() : guard::with_variables(spec.environment, more_variables);
  const guard::Environment& environment = more_variables.empty() ? spec.environment : extended;
  if (!spec.environment_file.empty()) record_environment(spec.environment_file, environment);
  const std::vector<std::string> arguments =
      spec.arguments.empty() ? std::vector{spec.executable} : spec.arguments;
  auto argv = exec_array(arguments);
  auto envp = exec_array(environment);
  // Last, since this process may be larger than the limit already.
  if (rlimit space{}; spec.address_space_bytes && getrlimit(RLIMIT_AS, &space) == 0) {
    space.rlim_cur = space.rlim_max =
        std::min(static_cast<rlim_t>(*spec.address_space_bytes), space.rlim_max);
    setrlimit(RLIMIT_AS, &space);
  }
  execve(spec.executable.c_str(), argv.data(), envp.data());
  const int code = errno;
  Error error = system_error(code, "cannot run " + printable(spec.executable));
  if (code == ENOENT) error.message += guard::interpreter_advice(spec.executable);
  return {guard::StartStep::exec, error};
}

}  // namespace startd::root
