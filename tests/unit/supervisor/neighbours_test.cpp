#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <functional>

#include "agent/guard/cgroup.h"
#include "agent/guard/project_filter.h"
#include "agent/guard/task_table.h"
#include "tests/unit/support.h"

namespace startd::root {
namespace {

bool holds_in_a_child(const std::function<bool()>& test) {
  const pid_t child = must(guard::fork_into(0));
  if (child == 0) _exit(test() ? 0 : 1);
  return guard::wait_for_child(child) == 0;
}

}  // namespace

TEST_CASE("a fork that is refused for a neighbour's processes is not the job's overrun") {
  const test::TempDir tree;
  tree.write("startd-job-a/pids.max", "");
  tree.write("startd-job-a/pids.events", "max 3\n");
  const guard::Cgroup group = must(guard::Cgroup::create(
      {.kind = guard::Enforcement::cgroup2, .v2_folder = tree.path()}, "a", {.process_limit = 800}));
  for (const std::string file : {"pids.current", "pids.peak"}) {
    tree.write("startd-job-a/" + file, "500\n");
    CHECK(group.overrun() == guard::Overrun::none);
    tree.write("startd-job-a/" + file, "800\n");
    CHECK(group.overrun() == guard::Overrun::processes);
  }
}

TEST_CASE("on v1, the default limit gets a pids group only if the job's memory would hold that many") {
  const test::TempDir tree;
  guard::CgroupBase base{.kind = guard::Enforcement::cgroup1};
  for (const std::string name : {"cpuset", "memory", "pids"})
    base.v1_folders[name] = tree.path() + "/" + name;
  for (const char* file : {"cpuset/startd-job-a/cpuset.cpus", "cpuset/startd-job-a/cpuset.mems",
                           "memory/startd-job-a/memory.limit_in_bytes", "pids/startd-job-a/pids.max"})
    tree.write(file, "");
  const auto has_group = [&](std::int64_t limit, std::int64_t table) {
    const guard::Guard terms{
        .memory_limit_bytes = 2048 * kMiB, .allow_swap = true, .process_limit = limit, .task_table = table};
    return must(guard::Cgroup::create(base, "a", terms)).limits_processes();
  };
  CHECK_FALSE(has_group(750'000, 1'000'000));
  CHECK(has_group(3072, 4096));
  CHECK(has_group(750'000, 0));
}

TEST_CASE("without a cgroup, a job can still raise its soft limit of processes") {
  CHECK(holds_in_a_child([] {
    rlimit limit{400, 800};
    setrlimit(RLIMIT_NPROC, &limit);
    guard::cap_processes_of_account(700);
    return getrlimit(RLIMIT_NPROC, &limit) == 0 && limit.rlim_cur == 350 && limit.rlim_max == 700;
  }));
}

TEST_CASE("a job with a quota cannot change the project of a file") {
  CHECK(holds_in_a_child([] {
    const auto error_of = [](unsigned long request) { return ioctl(-1, request, nullptr) != 0 ? errno : 0; };
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && guard::refuse_changes_of_project() &&
           error_of(FS_IOC_FSSETXATTR) == EOPNOTSUPP && error_of(FS_IOC_SETFLAGS) == EOPNOTSUPP &&
           error_of(FS_IOC_FSSETXATTR | 1UL << 40) == EOPNOTSUPP && error_of(FS_IOC_FSGETXATTR) == EBADF;
  }));
}

}  // namespace startd::root
