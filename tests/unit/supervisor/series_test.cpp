// Jobs that follow each other in one supervisor. The VM tests run the cases tagged [kernel] again.
#include <pwd.h>
#include <sched.h>
#include <sys/mount.h>

#include <filesystem>

#include "agent/root/supervisor/standby.h"
#include "tests/unit/supervisor/keeper_fixture.h"

namespace startd::root {
namespace {

struct Turn {
  pid_t supervisor = 0;
  std::string output;
};

// The job waits until its supervisor has been noted.
Turn take_turn(Keeper& keeper, const LaunchRequest& request, const std::string& script = "true",
               const guard::Guard& guard = shell_job("").guard) {
  guard::JobSpec spec = shell_job("until [ -e go ]; do sleep 0.01; done; " + script);
  spec.guard = guard;
  SupervisorLink link = keeper.open(request);
  link.start_job(spec);
  Turn turn{guard::parent_of(keeper.until(link, guard::Phase::running).pid)};
  must(replace_file(keeper.sandbox(request.id) + "/go", "", 0644));
  keeper.until(link, guard::Phase::exited);
  turn.output = keeper.output(request.id);
  keeper.finish(link);
  return turn;
}

LaunchRequest in_series(const Keeper& keeper, const std::string& id, const std::string& series = "claim") {
  LaunchRequest request = keeper.request(id);
  request.series = series;
  return request;
}

// A stalled machine can make a supervisor stop waiting, so a pair of jobs may take several tries.
std::pair<Turn, Turn> two_in_one_supervisor(const std::function<Turn(const std::string& id)>& first,
                                            const std::function<Turn(const std::string& id)>& second) {
  for (int attempt = 0; attempt < 5; ++attempt) {
    Turn earlier = first(fmt::format("a{}", attempt));
    Turn later = second(fmt::format("b{}", attempt));
    if (earlier.supervisor == later.supervisor) return {std::move(earlier), std::move(later)};
  }
  throw std::runtime_error("no supervisor took a second job");
}

}  // namespace

TEST_CASE("the next job of a series finds nothing of the last one", "[kernel]") {
  if (!runs_if(geteuid() == 0, "root")) return;
  const bool shared_account = GENERATE(true, false);
  Keeper keeper([](LaunchPolicy& policy) { policy.mount_under_scratch = {"/var/tmp"}; });
  if (!runs_if(!keeper.execute.starts_with("/var/tmp"), "a TMPDIR outside /var/tmp")) return;
  const auto run = [&](const std::string& script) {
    return [&, script](const std::string& id) {
      LaunchRequest request = in_series(keeper, id);
      request.shared_account = shared_account;
      return take_turn(keeper, request, "echo $$ $(wc -l < /proc/self/mountinfo); " + script);
    };
  };
  const std::string leave_segment = shared_account ? "ipcmk -M 1 >/dev/null" : "true";
  const std::string list_segments = shared_account ? "tail -n +2 /proc/sysvipc/shm" : "true";
  const auto [earlier, later] =
      two_in_one_supervisor(run("touch /var/tmp/left /dev/shm/left; " + leave_segment),
                            run("ls -A /var/tmp; ls -A /dev/shm; ls .. | grep -v -- -b; " + list_segments));

  const std::vector<std::string> before = split(earlier.output, kWhitespace);
  const std::vector<std::string> after = split(later.output, kWhitespace);
  INFO(earlier.output << later.output);
  REQUIRE(before.size() == 2);
  REQUIRE(after.size() == 2);
  CHECK(before[0] != after[0]);
  CHECK(before[1] == after[1]);
  CHECK(must(list_folder(keeper.execute)).empty());
  CHECK(must(list_folder(keeper.policy.jobs_folder)).empty());
}

TEST_CASE("each job of a series sees its own CPUs", "[kernel]") {
  const CpuSet cpus = must(guard::affinity_of(0));
  if (!runs_if(geteuid() == 0 && cpus.size() > 1, "root and two CPUs")) return;
  Keeper keeper;
  const auto run = [&](int cpu, bool hidden) {
    return [&, cpu, hidden](const std::string& id) {
      guard::Guard guard{.cpus = {.own = {cpu}}};
      guard.hide_other_cpus = hidden;
      return take_turn(keeper, in_series(keeper, id), "cat /sys/devices/system/cpu/online", guard);
    };
  };
  CHECK(two_in_one_supervisor(run(cpus.first(), true), run(cpus.last(), true)).second.output ==
        fmt::format("{}\n", cpus.last()));
  CHECK(two_in_one_supervisor(run(cpus.first(), true), run(cpus.last(), false)).second.output ==
        must(read_file("/sys/devices/system/cpu/online")));
}

TEST_CASE("another series, user or policy gets another supervisor") {
  Keeper keeper;
  const pid_t first = take_turn(keeper, in_series(keeper, "a")).supervisor;
  LaunchRequest next = in_series(keeper, "b");
  SECTION("series") { next.series = "other"; }
  SECTION("no series") { next.series = ""; }
  SECTION("account") { next.account = "games"; }
  SECTION("sharing") { next.shared_account = true; }
  SECTION("policy") { keeper.launcher->set_policy(keeper.policy); }
  if (!runs_if(getpwnam(next.account.c_str()) != nullptr, "the account games")) return;
  CHECK(take_turn(keeper, next).supervisor != first);
}

TEST_CASE("a shared account can still write to an EXECUTE that is public, such as /tmp", "[kernel]") {
  if (!runs_if(geteuid() == 0, "root")) return;
  Keeper keeper;
  chmod(keeper.execute.c_str(), 01777);
  const auto run = [&](const std::string& script) {
    return [&, script](const std::string& id) {
      LaunchRequest request = in_series(keeper, id);
      request.shared_account = true;
      return take_turn(keeper, request, script);
    };
  };
  const auto [earlier, later] = two_in_one_supervisor(run("head -c 1M /dev/zero >../left && echo written"),
                                                      run("[ -e ../left ] || echo gone"));
  CHECK(earlier.output + later.output == "written\ngone\n");
}

TEST_CASE("a job does not reach the credential of its account's other job", "[kernel]") {
  if (!runs_if(geteuid() == 0, "root")) return;
  Keeper keeper;
  chmod(keeper.execute.c_str(), GENERATE(0755, 01777));
  const std::string own_pids = std::filesystem::read_symlink("/proc/self/ns/pid").string() + "\n";
  // The account may be running the jobs of other tests, with secrets of their own.
  const std::string secret = fmt::format("secret-{}", getpid());
  const std::string look =
      fmt::format("readlink /proc/self/ns/pid; cat /proc/*/cwd/{0} ../*/{0} ../*/*/{0} 2>&-", secret);
  CHECK(take_turn(keeper, in_series(keeper, "before"), look).output == own_pids);

  LaunchRequest request = keeper.request("holder");
  request.has_credential = true;
  SupervisorLink holder = keeper.open(request);
  holder.start_job(shell_job(fmt::format("echo hidden >{0}; cat $PWD/{0}; exec sleep 600", secret)));
  const std::string inside = fmt::format("/proc/{}/cwd", keeper.until(holder, guard::Phase::running).pid);
  keeper.until([&] { return read_file(inside + "/out").value_or("") == "hidden\n"; });
  holder.sample();
  keeper.until([&] { return holder.status().usage.disk_files >= 2; }, &holder);
  for (const char* id : {"beside", "restarted"}) {
    const std::string seen = take_turn(keeper, in_series(keeper, id), look).output;
    CHECK(seen != own_pids);
    CHECK(seen.find("hidden") == std::string::npos);
    keeper.restart();
  }
  keeper.finish(holder);
  CHECK(must(list_folder(keeper.execute)).empty());
  CHECK(take_turn(keeper, in_series(keeper, "after"), look).output == own_pids);
}

TEST_CASE("an idle supervisor goes by itself, and the series goes on without it") {
  Keeper keeper;
  const pid_t first = take_turn(keeper, in_series(keeper, "a")).supervisor;
  SECTION("it has waited long enough") {}
  SECTION("it is killed") { kill(first, SIGKILL); }
  keeper.until([&] { return kill(first, 0) != 0; });
  CHECK(take_turn(keeper, in_series(keeper, "b"), "echo ran").output == "ran\n");
}

TEST_CASE("SIGTERM to an idle supervisor does not end the next job") {
  Keeper keeper;
  kill(take_turn(keeper, in_series(keeper, "a")).supervisor, SIGTERM);
  CHECK(take_turn(keeper, in_series(keeper, "b"), "echo ran").output == "ran\n");
}

TEST_CASE("a mount that is made during a job does not reach the next one", "[kernel]") {
  if (!runs_if(geteuid() == 0, "root")) return;
  Keeper keeper;
  const std::string point = keeper.folder.path() + "/point";
  must(make_folder(point, 0755));
  SupervisorLink link = keeper.open(in_series(keeper, "a"));
  link.start_job(shell_job("sleep 600"));
  const std::string job = fmt::format("/proc/{}", keeper.until(link, guard::Phase::running).pid);
  const Fd space = must(open_at(AT_FDCWD, job + "/ns/mnt", O_RDONLY));
  const Fd root = must(open_at(AT_FDCWD, job + "/root", O_RDONLY));
  // As a setuid program such as fusermount would. setns() leaves a chroot, so go back to the job's root.
  REQUIRE(holds_in_child([&] {
    return setns(space.get(), CLONE_NEWNS) == 0 && fchdir(root.get()) == 0 && chroot(".") == 0 &&
           mount("left-behind", point.c_str(), "tmpfs", 0, nullptr) == 0;
  }));
  link.kill();
  keeper.until(link, guard::Phase::exited);
  keeper.finish(link);
  CHECK(take_turn(keeper, in_series(keeper, "b"), "grep -c left-behind /proc/self/mountinfo").output ==
        "0\n");
}

TEST_CASE("the next job gets no worker that the last one could have changed", "[kernel]") {
  Keeper keeper;
  SupervisorLink link = keeper.open(in_series(keeper, "a"));
  const std::string worker = keeper.ask_worker(link).at(0);
  link.start_job(shell_job(fmt::format("grep -qx startd-worker /proc/{0}/comm && renice 19 -p {0}", worker)));
  keeper.until(link, guard::Phase::exited);
  if (GENERATE(true, false)) keeper.ask_worker(link);
  keeper.finish(link);

  SupervisorLink next = keeper.open(in_series(keeper, "b"));
  const std::string fresh = keeper.ask_worker(next).at(0);
  CHECK((fresh != worker || nice(0) == 19));
}

TEST_CASE("a job cannot turn its idle worker against the next transfer", "[kernel]") {
  Keeper keeper;
  SupervisorLink link = keeper.open(in_series(keeper, "a"));
  const std::string worker = keeper.ask_worker(link).at(0);
  const std::string harm = GENERATE("kill -STOP ", "kill -KILL ", "prlimit --fsize=0:0 --pid ");
  // The worker may have gone by itself, and its id may be another's by then.
  link.start_job(shell_job(fmt::format("grep -qx startd-worker /proc/{0}/comm && {1}{0}", worker, harm)));
  keeper.until(link, guard::Phase::exited);
  unlink((keeper.sandbox("a") + "/from-worker").c_str());

  // One that refuses the task says nothing, and the daemon asks again for the output.
  if (keeper.ask_worker(link).empty()) CHECK(keeper.ask_worker(link).size() == 3);
  CHECK(must(read_file(keeper.sandbox("a") + "/from-worker")) == "x");
}

TEST_CASE("work is refused by a process that has stopped waiting") {
  auto [ours, theirs] = must(make_socket_pair());
  Channel employer(std::move(ours));
  Channel idle(std::move(theirs));
  REQUIRE(hand_over_work(employer, Fields().add("task", "first"), {STDIN_FILENO}));
  CHECK(await_more_work(idle, 0.01).value_or(ChannelMessage()).fields.text("task") == "first");
  CHECK_FALSE(await_more_work(idle, 0.01));
  CHECK_FALSE(hand_over_work(employer, Fields().add("task", "second"), {STDIN_FILENO}));
}

}  // namespace startd::root
