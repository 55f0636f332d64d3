#include "tests/unit/supervisor/keeper_fixture.h"

namespace startd::root {

TEST_CASE("jobs from before and after a change of EXECUTE do not see each other's sandboxes", "[kernel]") {
  Keeper keeper;
  const std::string added = keeper.folder.path() + "/added";
  must(make_folder(added, 0755));
  const std::string look = fmt::format(
      "cat {0}/*/secret {0}/*/*/secret {1}/*/secret {1}/*/*/secret 2>/dev/null", keeper.execute, added);
  SupervisorLink elder = keeper.start(
      "a", shell_job("echo elder >secret; mkfifo go; echo up; read line <go; " + look + "; true"));
  keeper.until(elder, guard::Phase::running);
  if (!runs_if(geteuid() == 0 && elder.status().notes.empty(), "mount namespaces")) return;
  keeper.until_output("a", "up");

  const bool keeps_old_folder = GENERATE(true, false);
  keeper.policy.execute_folders = keeps_old_folder ? std::vector{keeper.execute, added} : std::vector{added};
  const bool restarts = GENERATE(true, false);
  restarts ? keeper.restart() : keeper.launcher->set_policy(keeper.policy);
  LaunchRequest request = keeper.request("b");
  request.execute_folder = added;
  SupervisorLink younger = keeper.open(request);
  younger.start_job(shell_job("echo younger >secret; chmod 755 .; test \"$(" + look + ")\" = younger"));
  CHECK(keeper.until(younger, guard::Phase::exited).wait_status == 0);

  const Fd gate = must(open_at(AT_FDCWD, keeper.sandbox("a") + "/go", O_RDWR));
  must(write_all(gate.get(), "\n"));
  keeper.until(elder, guard::Phase::exited);
  CHECK(keeper.output("a") == "up\nelder\n");
  keeper.finish(younger);
  CHECK(must(list_folder(added)).empty());
}

}  // namespace startd::root
