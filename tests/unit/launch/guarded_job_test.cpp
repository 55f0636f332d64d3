#include "agent/launch/guarded_job.h"

#include "agent/launch/process.h"
#include "probes/base/text.h"
#include "tests/unit/support.h"

namespace startd::launch {

TEST_CASE("a job that cannot enter its cgroup does not run, and says why") {
  const test::TempDir hierarchy;
  for (const char* file : {"cpuset.cpus", "cpuset.mems"}) {
    hierarchy.write(file, "0");
    hierarchy.write(fmt::format("{}a/{}", kJobGroupPrefix, file), "");
  }
  JobStatus status;
  GuardedJob job({}, status);
  test::must(
      job.make_cgroup({.kind = Enforcement::cgroup1, .v1_folders = {{"cpuset", hierarchy.path()}}}, "a"));

  const pid_t pid = test::must(job.fork_paused([](const Environment&, int) {
    return StartFailure{StartStep::exec, {"it got this far"}};
  }));
  job.let_go();
  job.child_ended({pid, wait_for_child(pid)});
  job.advance();

  CHECK(status.phase == Phase::failed);
  CHECK(status.failed_step == StartStep::confine);
  CHECK(status.failure.message.find("a/tasks") != std::string::npos);
}

}  // namespace startd::launch
