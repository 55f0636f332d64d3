#include "agent/guard/guarded_job.h"

#include "tests/unit/supervisor/keeper_fixture.h"

namespace startd::launch {

TEST_CASE("a job that cannot enter its cgroup does not run, and says why") {
  const test::TempDir hierarchy;
  for (const char* file : {"cpuset.cpus", "cpuset.mems"}) {
    hierarchy.write(file, "0");
    hierarchy.write(fmt::format("{}a/{}", kJobGroupPrefix, file), "");
  }
  // Every child of its process counts as the job's, and an earlier test's supervisor may still be ending.
  CHECK(holds_in_child([&] {
    JobStatus status;
    GuardedJob job({}, status);
    must(job.make_cgroup({.kind = Enforcement::cgroup1, .v1_folders = {{"cpuset", hierarchy.path()}}}, "a"));

    const pid_t pid = must(job.fork_paused([](const Environment&, int) {
      return StartFailure{StartStep::exec, {"it got this far"}};
    }));
    job.let_go();
    job.child_ended({pid, wait_for_child(pid)});
    job.advance();

    return status.phase == Phase::failed && status.failed_step == StartStep::confine &&
           status.failure.message.find("a/tasks") != std::string::npos;
  }));
}

}  // namespace startd::launch
