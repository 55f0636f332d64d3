#include "agent/root/supervisor/scope_anchor.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "agent/guard/memory_protection.h"
#include "agent/guard/process.h"
#include "agent/guard/systemd_scope.h"
#include "probes/base/log.h"

namespace startd::root {
namespace {

// For settings that systemd writes to no file of the unit's cgroup.
constexpr int kUnitIntervalMilliseconds = 30'000;
constexpr int kUnitPauseMilliseconds = 200;

Result<> update_scopes(const guard::CgroupPlan& plan) {
  const std::vector<std::string> scopes = TRY(guard::scopes_of(plan.own_unit));
  for (const std::string& scope : scopes) {
    const std::vector<std::string> refused = TRY(guard::copy_resource_control(plan.own_unit, scope));
    // systemd writes its own values again at each reload.
    guard::pass_protection_up(fmt::format("{}/{}", plan.base.v2_folder, scope));
    if (!refused.empty()) return Error{guard::describe_refusal(plan.own_unit, refused)};
  }
  return {};
}

[[noreturn]] void follow_unit(const guard::CgroupPlan& plan, pid_t parent) {
  // After a change or a reload, systemd rewrites the files of the unit's cgroup.
  const Fd changes(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  inotify_add_watch(changes.get(), fmt::format("{}/{}", plan.base.v2_folder, plan.own_unit).c_str(),
                    IN_MODIFY);
  std::string last_problem;
  // Writing to the log clears the signal.
  while (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent) {
    pollfd watched{changes.get(), POLLIN, 0};
    poll(&watched, 1, kUnitIntervalMilliseconds);
    std::array<char, 4096> events{};
    while (read(changes.get(), events.data(), events.size()) > 0) {
    }
    const Result<> updated = update_scopes(plan);
    const std::string problem = updated ? "" : updated.error().message;
    if (std::exchange(last_problem, problem) != problem && !updated)
      log::warning("the jobs may lack a setting of the unit: {}", problem);
    poll(nullptr, 0, kUnitPauseMilliseconds);
  }
  _exit(EXIT_SUCCESS);
}

}  // namespace

Result<pid_t> start_scope_anchor(const guard::CgroupPlan& plan) {
  const pid_t parent = getpid();
  const pid_t pid = TRY(guard::fork_into(0));
  if (pid != 0) return pid;
  guard::leave_descriptors_behind({STDERR_FILENO});
  guard::reset_signals();
  guard::set_process_title("startd-scope", "");
  follow_unit(plan, parent);
}

}  // namespace startd::root
