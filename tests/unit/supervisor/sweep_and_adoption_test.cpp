// Sandboxes and processes that no living supervisor has made. The VM tests run those tagged [kernel] again.
#include "tests/unit/supervisor/keeper_fixture.h"

namespace startd::root {

TEST_CASE("a sweep removes our sandboxes from before a reboot, and nothing else") {
  guard::end_descendants();  // of earlier cases, so that the next child to end is the first sweep
  Keeper keeper;
  keeper.launcher->child_ended(wait(nullptr), 0);
  SupervisorLink living = keeper.open(keeper.request("living"));
  keeper.until(living, guard::Phase::ready);
  const std::string others = sandbox_path("/run/other-agent", keeper.execute, "old");
  for (const std::string& folder : {keeper.sandbox("old") + "/sub", keeper.execute + "/dir_123", others})
    must(make_folder(folder, 0700));
  must(keeper.launcher->handle(sweep_request()));
  keeper.until([&] { return !exists(keeper.sandbox("old")); });
  CHECK(exists(keeper.sandbox("living")));
  CHECK(exists(keeper.execute + "/dir_123"));
  CHECK(exists(others));
}

TEST_CASE("a sweep that is killed is run again") {
  guard::end_descendants();  // of earlier cases, so that the next child to end is the first sweep
  Keeper keeper;
  const pid_t sweeper = wait(nullptr);
  must(make_folder(keeper.sandbox("old"), 0700));
  keeper.launcher->child_ended(sweeper, SIGKILL);
  keeper.until([&] { return !exists(keeper.sandbox("old")); });
  CHECK(keeper.is_all_clean());
}

TEST_CASE("an adopted process is confined, and ends with its parent", "[kernel]") {
  Keeper keeper;
  if (!runs_if(keeper.launcher->enforcement() != guard::Enforcement::affinity, "root and cgroups")) return;
  constexpr uid_t kUser = 54321;
  auto [ours, theirs] = must(make_socket_pair());
  const pid_t parent = fork();
  if (parent == 0) {
    guard::reset_signals();
    if (setuid(kUser) != 0) _exit(1);
    if (const pid_t child = fork(); child != 0)
      (void)Channel(std::move(theirs)).send(Fields().add_integer("pid", child));
    sleep(60);
    _exit(0);
  }
  const auto child =
      static_cast<pid_t>(*must(Channel(std::move(ours)).receive_blocking()).fields.integer("pid"));
  const Fd child_handle = must(guard::open_pidfd(child));

  SupervisorLink wrong_user = keeper.open({.id = "a", .adoption = Adoption{child, parent, kUser + 1}});
  CHECK(keeper.until(wrong_user, guard::Phase::failed).failure.message.find("is not a child") !=
        std::string::npos);
  SupervisorLink link = keeper.open({.id = "b", .adoption = Adoption{child, parent, kUser}});
  link.start_job(shell_job(""));
  keeper.until(link, guard::Phase::running);
  CHECK(must(guard::affinity_of(child)) == link.status().cpus);
  kill(parent, SIGKILL);
  keeper.until([&] { return is_readable(child_handle.get()) && !link.pump(); });
  CHECK_FALSE(keeper.has_cgroup("b"));
}

}  // namespace startd::root
