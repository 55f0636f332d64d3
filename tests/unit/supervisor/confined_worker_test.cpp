#include "probes/base/program.h"
#include "tests/unit/supervisor/keeper_fixture.h"

namespace startd::root {
namespace {

// Answers with the CPUs that it can get, the signal that ends a greedy child, and the id of one left behind.
int unruly_worker(Fd socket) {
  (void)guard::set_affinity(0, {});
  const ProgramEnd greedy =
      must(run_program({.arguments = {"dd", "if=/dev/zero", "of=/dev/null", "bs=1G", "count=1"},
                        .search_path = true,
                        .time_limit = std::chrono::minutes(10)}));
  const pid_t stray = fork();
  if (stray == 0) {
    socket.reset();
    setsid();
    while (true) pause();
  }
  while (getsid(stray) != stray) poll(nullptr, 0, 1);
  const std::string answer =
      fmt::format("{} {} {}", must(guard::affinity_of(0)).to_string(), WTERMSIG(greedy.wait_status), stray);
  return write_all(socket.get(), answer) ? 0 : 1;
}

}  // namespace

TEST_CASE("a confined worker is held to the guard, and nothing of it meets the job", "[kernel]") {
  Keeper keeper;
  if (!runs_if(keeper.launcher->enforcement() != guard::Enforcement::affinity, "cgroups")) return;
  keeper.launcher.reset();
  keeper.launcher = must(Launcher::create(keeper.policy, unruly_worker));
  guard::JobSpec spec = shell_job("");
  spec.guard.memory_limit_bytes = 400 * kMiB;  // so the child is the largest, also under a sanitizer

  SupervisorLink link = keeper.open(keeper.request("a"));
  const std::vector<std::string> answer = keeper.ask_worker(link, spec.guard);
  REQUIRE(answer.size() == 3);
  CHECK(answer[0] == spec.guard.cpus.own.to_string());
  CHECK(answer[1] == std::to_string(SIGKILL));

  spec.arguments.back() = fmt::format("grep -c sleeping /proc/{}/status", answer[2]);
  link.start_job(spec);
  CHECK(keeper.until(link, guard::Phase::exited).overrun == guard::Overrun::none);
  CHECK(!keeper.output("a").starts_with('1'));
  keeper.finish(link);
}

}  // namespace startd::root
