#include "agent/guard/guarded_job.h"

#include "tests/unit/supervisor/keeper_fixture.h"

namespace startd::root {

TEST_CASE("a job that cannot enter its cgroup does not run, and says why") {
  const test::TempDir hierarchy;
  for (const char* file : {"cpuset.cpus", "cpuset.mems"}) {
    hierarchy.write(file, "0");
    hierarchy.write(fmt::format("{}a/{}", guard::kJobGroupPrefix, file), "");
  }
  // Every child of its process counts as the job's, and an earlier test's supervisor may still be ending.
  CHECK(holds_in_child([&] {
    guard::JobStatus status;
    guard::GuardedJob job({}, status);
    must(job.make_cgroup({.kind = guard::Enforcement::cgroup1, .v1_folders = {{"cpuset", hierarchy.path()}}},
                         "a"));

    const pid_t pid = must(job.fork_paused([](const guard::Environment&, int) {
      return guard::StartFailure{guard::StartStep::exec, {"it got this far"}};
    }));
    job.let_go();
    job.child_ended({pid, guard::wait_for_child(pid)});
    job.advance();

    return status.phase == guard::Phase::failed && status.failed_step == guard::StartStep::confine &&
           status.failure.message.find("a/tasks") != std::string::npos;
  }));
}

}  // namespace startd::root
