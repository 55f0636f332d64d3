#include "agent/guard/cgroup_base.h"

#include "agent/guard/cgroup.h"
#include "tests/unit/support.h"

namespace startd::root {
namespace {

// A cgroup v2 tree made of plain files.
struct FakeCgroups {
  test::TempDir dir;

  FakeCgroups() { dir.write("cgroup.controllers", "cpuset cpu memory pids\n"); }

  void add(const std::string& path, const std::string& processes,
           const std::string& controllers = "cpuset memory") const {
    dir.write(path + "/cgroup.type", "domain\n");
    dir.write(path + "/cgroup.procs", processes);
    dir.write(path + "/cgroup.controllers", controllers);
  }

  guard::CgroupPlan plan(const std::string& own, bool has_systemd = false,
                         const guard::CgroupOptions& options = {}) const {
    return guard::plan_cgroups(
        {"30 1 0:26 / " + dir.path() + " rw - cgroup2 cgroup2 rw\n", "0::" + own + "\n", has_systemd},
        options, {7});
  }
};

}  // namespace

TEST_CASE("from a busy group, the nearest ancestor that can is used, under the tightest limits") {
  const FakeCgroups tree;
  tree.add("a", "");
  tree.add("a/b", "", "memory");
  tree.add("a/b/session", "7\n8\n", "");
  tree.dir.write("a/memory.max", "1\n");
  tree.dir.write("a/b/memory.max", "1000\n");
  tree.dir.write("a/b/cpu.max", "300000 100000\n");
  tree.dir.write("a/b/session/memory.max", "2000\n");
  tree.dir.write("a/b/session/cpu.max", "400000 200000\n");
  tree.dir.write("a/b/session/pids.max", "max\n");
  const guard::CgroupPlan plan = tree.plan("/a/b/session");
  CHECK(plan.base.v2_folder == tree.dir.path() + "/a");
  CHECK(plan.base.ceilings ==
        std::map<std::string, std::string>{{"memory.max", "1000"}, {"cpu.max", "400000 200000"}});
}

TEST_CASE("a group that is ours alone gets a leaf, and systemd is asked for a scope") {
  const FakeCgroups tree;
  tree.add("system.slice", "");
  tree.add("system.slice/agent.service", "7\n");
  CHECK(tree.plan("/system.slice/agent.service").route == guard::CgroupRoute::leaf);
  const guard::CgroupPlan plan = tree.plan("/system.slice/agent.service", true);
  CHECK(plan.route == guard::CgroupRoute::scope);
  CHECK(plan.base.v2_folder == tree.dir.path() + "/system.slice");
}

TEST_CASE("a scope takes the unit's limits from systemd, and only those below the unit as ceilings") {
  const FakeCgroups tree;
  tree.dir.write("system.slice/agent.service/memory.max", "1000\n");
  tree.dir.write("system.slice/agent.service/inner/pids.max", "30\n");
  const guard::CgroupPlan plan = tree.plan("/system.slice/agent.service/inner", true);
  CHECK(plan.own_unit == "agent.service");
  CHECK(plan.base.ceilings == std::map<std::string, std::string>{{"pids.max", "30"}});
}

TEST_CASE("a mount and a group may have spaces in their names") {
  const test::TempDir dir;
  dir.write("c groups/cgroup.controllers", "cpuset memory\n");
  const std::string mounts = R"(30 1 0:26 /a\040b )" + dir.path() + R"(/c\040groups rw - cgroup2 none rw)";
  CHECK(guard::plan_cgroups({mounts, "0::/a b\n"}, {}, {7}).base.v2_folder == dir.path() + "/c groups");
}

TEST_CASE("a BASE_CGROUP that does not exist is to be made") {
  const FakeCgroups tree;
  const guard::CgroupPlan plan = tree.plan("/", false, {.base = "/not/yet"});
  CHECK(plan.route == guard::CgroupRoute::named);
  CHECK(plan.base.v2_folder == tree.dir.path() + "/not/yet");
}

TEST_CASE("where no group will do, enforcement is by affinity") {
  const FakeCgroups tree;
  CHECK(tree.plan("/").base.kind == guard::Enforcement::cgroup2);
  CHECK(tree.plan("/", false, {.enabled = false}).base.kind == guard::Enforcement::affinity);
  CHECK(tree.plan("/startd-job-outer").base.kind == guard::Enforcement::affinity);
  tree.add(".", "7\n8\n");  // the top of a container, with others in it
  CHECK(tree.plan("/").base.kind == guard::Enforcement::affinity);
}

TEST_CASE("on v1, groups go beneath ours, also in a container with joint mounts") {
  const test::TempDir dir;
  dir.write("cpuset/own/tasks", "");
  dir.write("both/tasks", "");
  const guard::CgroupHost host{
      fmt::format("1 1 0:1 /box {0}/cpuset rw - cgroup cgroup rw,cpuset\n"
                  "2 1 0:2 /box {0}/both rw shared:5 - cgroup cgroup rw,memory,pids\n",
                  dir.path()),
      "3:cpuset:/box/own\n2:memory,pids:/box\n1:freezer:/box\n"};
  const guard::CgroupBase base = guard::plan_cgroups(host, {}, {}).base;
  CHECK(base.kind == guard::Enforcement::cgroup1);
  CHECK(guard::job_group_folders(base, "x") ==
        std::vector{dir.path() + "/cpuset/own/startd-job-x", dir.path() + "/both/startd-job-x"});
}

}  // namespace startd::root
