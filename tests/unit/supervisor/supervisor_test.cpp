// The VM tests run the cases tagged [kernel] again, on cgroup v2.
#include "probes/base/text.h"
#include "tests/unit/supervisor/keeper_fixture.h"

namespace startd::root {
namespace {

// The processes of a job, found through a variable that only it has.
struct MarkedJob {
  std::string mark = fmt::format("TEST_MARK={}-{}", getpid(), guard::monotonic_seconds());
  guard::JobSpec spec;

  explicit MarkedJob(const std::string& script) : spec(shell_job(script)) {
    spec.environment.push_back(mark);
  }
  std::size_t processes() const { return guard::processes_with_variable(mark).size(); }
  // In the middle of an exec, a process has its new name but no variables. This is polled, so it reads only
  // our descendants: on a busy machine, one pass over all processes can use up the time for a wait.
  bool is_asleep_in(int count) const {
    return count == std::ranges::count_if(guard::descendants(0), [this](pid_t pid) {
             const auto read = [pid](const char* file) {
               return read_file(fmt::format("/proc/{}/{}", pid, file)).value_or("");
             };
             return read("comm") == "sleep\n" && guard::state_of(pid) == 'S' &&
                    read("environ").find(mark + '\0') != std::string::npos;
           });
  }
};

constexpr const char* kEscapingScript = "setsid sh -c 'echo up; exec sleep 600' & exec sleep 600";

}  // namespace

TEST_CASE("a job runs pinned in its sandbox, and finish leaves nothing", "[kernel]") {
  Keeper keeper(with_cgroups(GENERATE(true, false)));
  const guard::JobSpec spec =
      shell_job("pwd; grep Cpus_allowed_list /proc/self/status; id -u >&2; ls /proc/$$/fd; exit 3");
  SupervisorLink link = keeper.start("a", spec);
  const guard::JobStatus status = keeper.until(link, guard::Phase::exited);

  CHECK(WEXITSTATUS(status.wait_status) == 3);
  CHECK(status.enforcement == keeper.launcher->enforcement());
  CHECK(status.cpus == spec.guard.cpus.own);
  CHECK(status.uid != 0);
  CHECK(keeper.output("a") == fmt::format("{}\nCpus_allowed_list:\t{}\n{}\n0\n1\n2\n", keeper.sandbox("a"),
                                          status.cpus.to_string(), status.uid));
  CHECK(status.usage.disk_bytes == std::ssize(keeper.output("a")));
  keeper.finish(link);
  CHECK(keeper.is_all_clean());
  CHECK_FALSE(keeper.has_cgroup("a"));
}

TEST_CASE("a job starts with default signals, its nice increment and its core limit") {
  Keeper keeper;
  guard::JobSpec spec = shell_job("grep -E 'Sig(Blk|Ign)' /proc/self/status; nice; ulimit -c");
  spec.nice = 3;
  spec.core_limit_bytes = 0;
  SupervisorLink link = keeper.start("a", spec);
  keeper.until(link, guard::Phase::exited);
  CHECK(keeper.output("a") ==
        fmt::format("SigBlk:\t{0:016}\nSigIgn:\t{0:016}\n{1}\n0\n", 0, std::min(19, nice(0) + 3)));
}

TEST_CASE("a failed start names its step and errno") {
  Keeper keeper;
  const auto failure_of = [&](const std::string& id, std::string guard::JobSpec::*field) {
    guard::JobSpec spec = shell_job("true");
    spec.*field = "missing/file";
    SupervisorLink link = keeper.start(id, spec);
    const guard::JobStatus status = keeper.until(link, guard::Phase::failed);
    CHECK(status.failure.code == ENOENT);
    CHECK(status.failure.message.find("missing/file") != std::string::npos);
    return status.failed_step;
  };
  CHECK(failure_of("a", &guard::JobSpec::executable) == guard::StartStep::exec);
  CHECK(failure_of("b", &guard::JobSpec::working_folder) == guard::StartStep::working_folder);
  CHECK(failure_of("c", &guard::JobSpec::input) == guard::StartStep::input);
  CHECK(failure_of("d", &guard::JobSpec::output) == guard::StartStep::output);
  CHECK(failure_of("e", &guard::JobSpec::error) == guard::StartStep::error_output);
}

TEST_CASE("the launcher refuses what it was not given") {
  Keeper keeper;
  const auto refusal = [&](const LaunchRequest& request) {
    SupervisorLink link = keeper.open(request);
    keeper.until([&] { return link.status().phase == guard::Phase::failed; }, &link);
    return link.status().failure.message;
  };
  for (const std::string& id :
       {std::string("../a"), std::string(), std::string(".a"), std::string(49, 'a')}) {
    CHECK(refusal(keeper.request(id)).ends_with("is not a job id"));
  }
  CHECK(refusal({.id = "a", .account = "nobody", .execute_folder = keeper.folder.path()})
            .ends_with("is not an EXECUTE folder"));
  const SupervisorLink first = keeper.open(keeper.request("twice"));
  CHECK(refusal(keeper.request("twice")) == "job twice: its id is in use");
  CHECK_FALSE(keeper.launcher->handle({Fields().add("launch", "supervise"), {}}));

  if (!runs_if(geteuid() == 0, "root")) return;
  for (const char* account : {"root", "daemon"}) {
    CHECK(refusal({.id = account, .account = account, .execute_folder = keeper.execute})
              .starts_with("jobs may not run as"));
  }
  CHECK(refusal({.id = "b", .account = "no-such-user", .execute_folder = keeper.execute}) ==
        "this machine has no account \"no-such-user\"");
}

TEST_CASE("a missing EXECUTE folder fails the sandbox step") {
  Keeper keeper;
  rmdir(keeper.execute.c_str());
  SupervisorLink link = keeper.start("a", shell_job("true"));
  CHECK(keeper.until(link, guard::Phase::failed).failed_step == guard::StartStep::sandbox);
}

TEST_CASE("the worker runs as the job's user in the sandbox") {
  Keeper keeper;
  SupervisorLink link = keeper.open(keeper.request("a"));
  const std::vector<std::string> worker = keeper.ask_worker(link);
  REQUIRE(worker.size() == 3);
  CHECK(worker[1] == std::to_string(link.status().uid));
  CHECK(worker[2] == "startd-worker");
  CHECK(exists(keeper.sandbox("a") + "/from-worker"));
}

TEST_CASE("a job outlives keeper and daemon, and starts once for each attempt", "[kernel]") {
  Keeper keeper;
  guard::JobSpec spec = shell_job("echo started; until [ -e go ]; do sleep 0.02; done; exit 5");
  spec.append = true;
  (void)keeper.start("a", spec);
  keeper.until_output("a", "started");
  keeper.restart();
  must(replace_file(keeper.sandbox("a") + "/go", "", 0644));
  keeper.until([&] {
    return must(read_file(keeper.policy.jobs_folder + "/a.job")).find("\nexit ") != std::string::npos;
  });

  CHECK(list_supervisors(keeper.policy.jobs_folder) == std::vector<std::string>{"a"});
  SupervisorLink link = must(SupervisorLink::reconnect(keeper.policy.jobs_folder, "a"));
  link.start_job(spec);
  CHECK(WEXITSTATUS(keeper.until(link, guard::Phase::exited).wait_status) == 5);
  CHECK(keeper.output("a") == "started\n");

  spec.attempt = 2;
  link.start_job(spec);
  CHECK(keeper.until(link, guard::Phase::exited).attempt == 2);
  CHECK(keeper.output("a") == "started\nstarted\n");
}

TEST_CASE("processes outlive a program as its spec says, and never the job", "[kernel]") {
  Keeper keeper(with_cgroups(GENERATE(true, false)));
  SupervisorLink link = keeper.open(keeper.request("a"));
  int attempt = 0;
  const auto run = [&](MarkedJob job, const guard::Survival& survival) {
    job.spec.attempt = ++attempt;
    job.spec.survival = survival;
    link.start_job(job.spec);
    keeper.until(link, guard::Phase::exited);
    return job;
  };
  const std::string leaves = "sleep 600 & exit 85";
  // It binds itself once its program has ended.
  const MarkedJob elder =
      run(MarkedJob("(until [ -e go ]; do sleep 0.1; done; taskset 1 touch bound; exec sleep 600) &"),
          {.of_all = true});
  const MarkedJob saved = run(MarkedJob("touch go; until [ -e bound ]; do sleep 0.1; done; " + leaves),
                              {.of_all_at_status = W_EXITCODE(85, 0), .of_elders = true});
  keeper.until([&] { return elder.is_asleep_in(1) && saved.is_asleep_in(1); });
  const MarkedJob last = run(MarkedJob(leaves), {.of_all_at_status = 0, .of_elders = true});
  CHECK(elder.processes() == 1);
  CHECK(saved.processes() + last.processes() == 0);
  if (GENERATE(true, false)) {
    run(MarkedJob("true"), {});
    CHECK(elder.processes() == 0);
  }
  keeper.finish(link);
  CHECK(elder.processes() == 0);
  CHECK(keeper.is_all_clean());
  CHECK_FALSE(keeper.has_cgroup("a"));
}

TEST_CASE("a server that goes to the background late is still an elder, and shares the job's IPC",
          "[kernel]") {
  Keeper keeper(with_cgroups(GENERATE(true, false)));
  LaunchRequest request = keeper.request("a");
  request.shared_account = true;
  SupervisorLink link = keeper.open(request);
  MarkedJob server(R"(readlink /proc/self/ns/ipc >ipc
      (until [ -e go ]; do sleep 0.1; done; setsid sleep 600 & touch forked) &)");
  server.spec.survival.of_all = true;
  link.start_job(server.spec);
  keeper.until(link, guard::Phase::exited);
  MarkedJob job(R"(touch go; until [ -e forked ]; do sleep 0.1; done
      setsid sleep 600 & readlink /proc/self/ns/ipc; until [ -e end ]; do sleep 0.1; done)");
  job.spec.attempt = 2;
  job.spec.survival.of_elders = true;
  link.start_job(job.spec);
  keeper.until([&] { return exists(keeper.sandbox("a") + "/forked"); }, &link);  // until then, it naps too
  keeper.until([&] { return server.is_asleep_in(1) && server.processes() == 1; }, &link);
  must(replace_file(keeper.sandbox("a") + "/end", "", 0644));
  keeper.until(link, guard::Phase::exited);
  CHECK(server.processes() == 1);
  CHECK(job.processes() == 0);
  CHECK(keeper.output("a") == must(read_file(keeper.sandbox("a") + "/ipc")));
  keeper.finish(link);
  CHECK(server.processes() == 0);
}

TEST_CASE("a job's last helper starts once the survivors are gone", "[kernel]") {
  Keeper keeper(with_cgroups(GENERATE(true, false)));
  MarkedJob server("sleep 600 &");
  server.spec.survival.of_all = true;
  SupervisorLink link = keeper.start("a", server.spec);
  keeper.until(link, guard::Phase::exited);
  auto [ours, theirs] = must(make_socket_pair());
  link.start_helper(std::move(theirs), HelperKind::last);
  link.sample();
  keeper.until(link, guard::Phase::exited);
  CHECK_FALSE(is_readable(ours.get()));
  link.kill();
  keeper.until([fd = ours.get()] { return is_readable(fd); }, &link);
  CHECK(server.processes() == 0);
  keeper.finish(link);
  CHECK(must(read_all(ours.get())).ends_with("startd-helper\n"));
}

TEST_CASE("a guest gets into a job that has divided its cgroup", "[kernel]") {
  Keeper keeper;
  SupervisorLink link = keeper.start("a", shell_job(R"(own=/sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)
      if [ -w $own/cgroup.subtree_control ]; then
        mkdir $own/in && echo $$ >$own/in/cgroup.procs && echo +memory >$own/cgroup.subtree_control || exit
      fi; echo up; exec sleep 600)"));
  keeper.until(link, guard::Phase::running);
  keeper.until_output("a", "up");
  auto [ours, theirs] = must(make_socket_pair());
  link.start_helper(std::move(theirs), HelperKind::guest);
  keeper.until([fd = ours.get()] { return is_readable(fd); }, &link);
  keeper.finish(link);
  CHECK(must(read_all(ours.get())).ends_with("startd-helper\n"));
}

TEST_CASE("no process survives its lease", "[kernel]") {
  Keeper keeper(with_cgroups(GENERATE(true, false)));
  MarkedJob job(kEscapingScript);
  job.spec.output = job.spec.error = keeper.folder.write("out", "");
  chmod(job.spec.output.c_str(), 0666);
  LaunchRequest request = keeper.request("a");
  request.lease_seconds = 5;
  // The lease runs whenever we stall, too. So the job starts without us, and its output outlasts it.
  {
    auto launch = must(SupervisorLink::create(request));
    SupervisorLink& link = launch.first;
    link.start_job(job.spec);
    must(keeper.launcher->handle(std::move(launch.second)));
    keeper.until([&] { return !link.pump() || job.is_asleep_in(2); });
  }
  CHECK(must(read_file(job.spec.output)) == "up\n");
  keeper.until([&] { return keeper.is_all_clean(); });
  CHECK(job.processes() == 0);
  CHECK_FALSE(keeper.has_cgroup("a"));
}

TEST_CASE("no process survives its job or its supervisor", "[kernel]") {
  Keeper keeper(with_cgroups(GENERATE(true, false)));
  const MarkedJob job(kEscapingScript);
  SupervisorLink link = keeper.start("a", job.spec);
  const pid_t pid = keeper.until(link, guard::Phase::running).pid;
  keeper.until_output("a", "up");
  keeper.until([&] { return job.is_asleep_in(2); });

  SECTION("the main process ends") {
    link.signal(SIGTERM);
    CHECK(WTERMSIG(keeper.until(link, guard::Phase::exited).wait_status) == SIGTERM);
    CHECK(job.processes() == 0);
    keeper.finish(link);
  }
  SECTION("it is killed while suspended") {
    link.suspend();
    link.kill();
    CHECK(WTERMSIG(keeper.until(link, guard::Phase::exited).wait_status) == SIGKILL);
    keeper.finish(link);
  }
  SECTION("the supervisor is killed while the job is suspended") {
    link.suspend();
    keeper.until(link, guard::Phase::suspended);
    kill(guard::parent_of(pid), SIGKILL);
  }
  SECTION("the supervisor is killed and its record damaged") {
    must(write_file_at(AT_FDCWD, keeper.policy.jobs_folder + "/a.job", "garbage"));
    kill(guard::parent_of(pid), SIGKILL);
  }
  keeper.until([&] { return keeper.is_all_clean(); });
  CHECK(job.processes() == 0);
  CHECK_FALSE(keeper.has_cgroup("a"));
}

TEST_CASE("a suspended job makes no progress until it is resumed", "[kernel]") {
  Keeper keeper(with_cgroups(GENERATE(true, false)));
  SupervisorLink link = keeper.start("a", shell_job("echo up; until [ -e go ]; do sleep 0.01; done"));
  keeper.until_output("a", "up");
  link.suspend();
  keeper.until(link, guard::Phase::suspended);
  must(replace_file(keeper.sandbox("a") + "/go", "", 0644));
  poll(nullptr, 0, 200);
  link.sample();
  CHECK(keeper.until(link, guard::Phase::suspended).usage.processes > 0);
  link.resume();
  CHECK(keeper.until(link, guard::Phase::exited).wait_status == 0);
}

TEST_CASE("a move reaches every process and the job's view of the machine", "[kernel]") {
  const CpuSet allowed = must(guard::affinity_of(0));
  if (!runs_if(allowed.size() >= 2 && guard::can_filter_affinity_calls(), "two CPUs and seccomp")) return;
  Keeper keeper(with_cgroups(GENERATE(true, false)));
  // It waits without forking: with no cgroup, a child that is born during the move keeps the old CPUs.
  MarkedJob job(fmt::format(
      "mkfifo go; sleep 600 & echo up; read line <go; taskset -c {} cat /sys/devices/system/cpu/online",
      allowed.first()));
  job.spec.guard.movable = true;
  SupervisorLink link = keeper.start("a", job.spec);
  CHECK(keeper.until(link, guard::Phase::running).movable);
  keeper.until_output("a", "up");

  link.set_cpus({.own = {allowed.last()}});
  CHECK(keeper.until(link, guard::Phase::running).cpus == CpuSet{allowed.last()});
  for (const pid_t pid : guard::processes_with_variable(job.mark))
    CHECK(guard::affinity_of(pid).value_or({allowed.last()}) == CpuSet{allowed.last()});
  const Fd gate = must(open_at(AT_FDCWD, keeper.sandbox("a") + "/go", O_RDWR));
  must(write_all(gate.get(), "\n"));
  CHECK(keeper.until(link, guard::Phase::exited).wait_status == 0);
  if (runs_if(geteuid() == 0 && link.status().notes.empty(), "mount namespaces")) {
    CHECK(keeper.output("a") == fmt::format("up\n{}\n", allowed.last()));
  }
}

TEST_CASE("only a movable job borrows CPUs") {
  const CpuSet allowed = must(guard::affinity_of(0));
  if (!runs_if(allowed.size() >= 2 && guard::can_filter_affinity_calls(), "two CPUs and seccomp")) return;
  Keeper keeper;
  guard::JobSpec spec = shell_job("true");
  spec.guard.cpus.borrowed = {allowed.last()};
  spec.guard.movable = GENERATE(true, false);
  SupervisorLink link = keeper.start("a", spec);
  CHECK(keeper.until(link, guard::Phase::exited).cpus.size() == (spec.guard.movable ? 2 : 1));
}

TEST_CASE("an overrun ends the whole job", "[kernel]") {
  Keeper keeper(with_cgroups(GENERATE(true, false)));
  SECTION("memory") {
    guard::JobSpec spec = shell_job("head -c 80000000 /dev/zero | tail -c 80000000 | sleep 600");
    spec.guard.memory_limit_bytes = 30 * kMiB;
    SupervisorLink link = keeper.start("a", spec);
    CHECK(keeper.until(link, guard::Phase::exited).overrun == guard::Overrun::memory);
    CHECK(link.status().usage.peak_memory_bytes >= 30 * kMiB);
  }
  SECTION("processes") {
    guard::JobSpec spec = shell_job("for i in 1 2 3 4 5 6 7 8; do sleep 600 & done; wait");
    spec.guard.process_limit = 4;
    SupervisorLink link = keeper.start("a", spec);
    CHECK(keeper.until(link, guard::Phase::exited).overrun == guard::Overrun::processes);
  }
  SECTION("threads") {
    // Only all four exceed the factor, however slowly they start.
    guard::JobSpec spec = shell_job("for i in 1 2 3; do yes >/dev/null & done; exec yes >/dev/null");
    spec.guard.oversubscription = {.factor = 3, .grace_seconds = 0.4, .ends_job = true};
    SupervisorLink link = keeper.start("a", spec);
    CHECK(keeper.until(link, guard::Phase::exited).overrun == guard::Overrun::threads);
    CHECK(guard::oversubscription_advice(link.status().usage, 1) == "ran 4 busy threads on 1 CPU; request 4");
  }
}

TEST_CASE("jobs of a shared account cannot see each other", "[kernel]") {
  if (!runs_if(geteuid() == 0, "root")) return;
  Keeper keeper([](LaunchPolicy& policy) { policy.mount_under_scratch = {"/var/tmp"}; });
  const auto start = [&](const std::string& id, const std::string& script) {
    SupervisorLink link = keeper.open({.id = id,
                                       .account = "nobody",
                                       .shared_account = true,
                                       .execute_folder = keeper.execute,
                                       .scratch_mounts = {"/var/tmp"}});
    link.start_job(shell_job(script));
    return link;
  };
  SupervisorLink first = start("a", "touch /var/tmp/mine /dev/shm/mine; echo $$ up; exec sleep 600");
  const pid_t pid = keeper.until(first, guard::Phase::running).pid;
  if (!runs_if(first.status().notes.empty(), "namespaces")) return;
  keeper.until_output("a", "up");
  SupervisorLink second =
      start("b", "echo $$; ls -A .. /var/tmp /dev/shm | grep -v :; cat /proc/[0-9]*/comm");
  keeper.until(second, guard::Phase::exited);

  const std::vector<std::string> seen = split(keeper.output("b"));
  CHECK(seen[0] != split(keeper.output("a"))[0]);
  CHECK(keeper.execute + "/" + seen[1] == keeper.sandbox("b"));
  CHECK(seen[2] == "startd-job");
  CHECK(keeper.output("b").find("sleep") == std::string::npos);
  CHECK(exists(keeper.sandbox("a") + "/var/tmp/mine"));
  keeper.until([&] { return must(read_file(fmt::format("/proc/{}/comm", pid))) == "sleep\n"; });
}

}  // namespace startd::root
