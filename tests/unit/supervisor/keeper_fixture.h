// Plays keeper and daemon for real supervisors, as root or not.
#pragma once

#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <optional>

#include "agent/guard/cgroup_base.h"
#include "agent/guard/cleanup.h"
#include "agent/guard/process.h"
#include "agent/guard/process_tree.h"
#include "agent/root/supervisor/launcher.h"
#include "agent/root/supervisor/sandbox.h"
#include "agent/root/supervisor/supervisor_link.h"
#include "probes/base/files.h"
#include "probes/base/text.h"
#include "tests/unit/skip.h"
#include "tests/unit/support.h"

namespace startd::root {

using test::must;
using test::runs_if;

inline bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// For steps that change a process for good.
inline bool holds_in_child(const std::function<bool()>& check) {
  const pid_t pid = fork();
  if (pid == 0) {
    guard::reset_signals();
    _exit(check() ? 0 : 1);
  }
  return guard::wait_for_child(pid) == 0;
}

class Keeper {
 public:
  explicit Keeper(const std::function<void(LaunchPolicy&)>& adjust = {}) {
    chmod(folder.path().c_str(), 0755);
    must(make_folder(execute, 0755));
    policy = {.jobs_folder = folder.path() + "/jobs",
              .execute_folders = {execute},
              .daemon_uid = 1,
              .daemon_gid = 1};
    if (adjust) adjust(policy);
    restart();
  }

  ~Keeper() {
    for (const std::string& id : list_supervisors(policy.jobs_folder)) {
      if (Result<SupervisorLink> link = SupervisorLink::reconnect(policy.jobs_folder, id)) finish(*link);
    }
  }

  void restart() {
    launcher.reset();
    launcher = must(Launcher::create(policy, [](Fd socket) {
      const std::string title = must(read_file("/proc/self/comm"));
      const std::string answer = fmt::format("{} {} {}", getpid(), getuid(), title);
      const bool is_helper = title == "startd-helper\n";
      return (is_helper || replace_file("from-worker", "x", 0600)) && write_all(socket.get(), answer) ? 0 : 1;
    }));
  }

  LaunchRequest request(const std::string& id) const {
    return {.id = id,
            .account = "nobody",
            .execute_folder = execute,
            .scratch_mounts = policy.mount_under_scratch};
  }
  std::string sandbox(const std::string& id) const { return sandbox_path(policy.jobs_folder, execute, id); }
  std::string output(const std::string& id) const { return read_file(sandbox(id) + "/out").value_or(""); }

  bool has_cgroup(const std::string& id) const {
    const guard::CgroupBase base = guard::plan_cgroups(guard::CgroupHost::current(), policy.cgroups, {}).base;
    const std::vector<std::string> groups =
        guard::cleanup_record(base, tag_prefix(policy.jobs_folder) + id).list("cgroup");
    return std::any_of(groups.begin(), groups.end(), exists);
  }

  bool is_all_clean() const {
    return must(list_folder(execute)).empty() && must(list_folder(policy.jobs_folder)).empty();
  }

  SupervisorLink open(const LaunchRequest& wanted) {
    auto [link, message] = must(SupervisorLink::create(wanted));
    (void)launcher->handle(std::move(message));
    return std::move(link);
  }

  SupervisorLink start(const std::string& id, const guard::JobSpec& spec) {
    SupervisorLink link = open(request(id));
    link.start_job(spec);
    return link;
  }

  // The deadline only stops a test that hangs.
  void until(const std::function<bool()>& done, SupervisorLink* link = nullptr) {
    for (const double deadline = guard::monotonic_seconds() + 60; !done();) {
      if (guard::monotonic_seconds() > deadline) throw std::runtime_error("gave up waiting");
      pollfd ready{link != nullptr ? link->fd() : -1, POLLIN, 0};
      poll(&ready, 1, 5);
      if (link != nullptr) must(link->pump());
      int status = 0;
      for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) launcher->child_ended(pid, status);
    }
  }

  const guard::JobStatus& until(SupervisorLink& link, guard::Phase phase) {
    until(
        [&] {
          return link.caught_up() &&
                 (link.status().phase == phase || link.status().phase == guard::Phase::failed);
        },
        &link);
    if (link.status().phase != phase) throw std::runtime_error(link.status().failure.message);
    return link.status();
  }

  // What the worker of restart() says: its process id, user and name. Nothing if it gave up.
  std::vector<std::string> ask_worker(SupervisorLink& link,
                                      const std::optional<guard::Guard>& guard = std::nullopt) {
    auto [ours, theirs] = must(make_socket_pair());
    link.start_worker(std::move(theirs), guard);
    until(
        [&, fd = ours.get()] {
          pollfd closed{fd, POLLRDHUP, 0};
          return link.caught_up() && poll(&closed, 1, 0) > 0;
        },
        &link);
    return split(must(read_all(ours.get())), kWhitespace);
  }

  void until_output(const std::string& id, const std::string& text) {
    until([&] { return output(id).find(text) != std::string::npos; });
  }

  void finish(SupervisorLink& link) {
    link.finish();
    until([&] { return !link.pump(); });
  }

  test::TempDir folder;
  std::string execute = folder.path() + "/execute";
  LaunchPolicy policy;
  std::optional<Launcher> launcher;
};

inline guard::JobSpec shell_job(const std::string& script) {
  return {.executable = "/bin/sh",
          .arguments = {"sh", "-c", script},
          .environment = {"PATH=/usr/bin:/bin"},
          .output = "out",
          .error = "out",
          .guard = {.cpus = {.own = {must(guard::affinity_of(0)).first()}}}};
}

// Tests run once with the cgroups that this host has, and once without.
inline std::function<void(LaunchPolicy&)> with_cgroups(bool enabled) {
  return [enabled](LaunchPolicy& policy) { policy.cgroups.enabled = enabled; };
}

}  // namespace startd::root
