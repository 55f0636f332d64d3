#include "agent/job/features/site_limits.h"

#include "agent/node/job_guard.h"
#include "tests/unit/job/planner.h"

namespace startd::job {

TEST_CASE("NO_JOB_NETWORKING spares only the jobs of which it is false") {
  const std::tuple<std::string, std::string, std::string> cases[] = {
      {"NO_JOB_NETWORKING=!isUndefined(TARGET.Image)", "Image = 1", "A = 1"},
      {R"(STARTER.NO_JOB_NETWORKING=Owner != "admin")", "A = 1", R"(Owner = "admin")"},
      {"NO_JOB_NETWORKING=Risky ?: false", "Risky = 1", "A = 1"},
      {R"(NO_JOB_NETWORKING=eval("TARGET.Boxed") =?= true)", "Boxed = true", "A = 1"}};
  for (const auto& [knob, cut_off, spared] : cases) {
    INFO(knob);
    const Planner planner({knob});
    CHECK(planner.plan(cut_off).spec.own_network);
    CHECK_FALSE(planner.plan(spared).spec.own_network);
    CHECK_FALSE(planner.try_plan(cut_off + "; WantJobNetworking = true"));
    const Planner pilot({knob}, {}, {});
    CHECK_FALSE(pilot.try_plan(cut_off));
    CHECK(pilot.try_plan(spared));
    CHECK(features::unmet_network_limits(pilot.node.settings, {}).size() == 1);
  }
  CHECK(Planner({"NO_JOB_NETWORKING=yes"}).plan("WantJobNetworking = false").spec.own_network);
  CHECK_FALSE(Planner({"NO_JOB_NETWORKING=yes"}).try_plan(""));
  CHECK_FALSE(Planner({"NO_JOB_NETWORKING=no"}).plan("").spec.own_network);
}

TEST_CASE("a disk limit is the slot's, with as much more as thin provisioning gives") {
  CHECK_FALSE(Planner().plan("").disk.any());
  for (const auto& [thin, extra] : {std::pair("false", 2), std::pair("true", 2002)}) {
    Planner planner(
        {"STARTD.STARTD_ENFORCE_DISK_LIMITS=true", std::string("LVM_USE_THIN_PROVISIONING=") + thin});
    planner.allocation.resources.disk_kib = 10 * kKiB;
    CHECK(planner.plan("").disk.limit_bytes == 11 * kMiB);
    CHECK(planner.plan("").disk.cap_bytes == (11 + extra) * kMiB);
  }
}

TEST_CASE("without root, no job starts that is to be limited or encrypted") {
  for (const std::string knob :
       {"STARTD_ENFORCE_DISK_LIMITS", "ENCRYPT_EXECUTE_DIRECTORY", "STARTD_ENCRYPT_EXECUTE_DISK"}) {
    const Planner pilot({knob + "=1"}, {}, {});
    CHECK_FALSE(pilot.try_plan(""));
    CHECK(features::unmet_disk_limits(pilot.node.settings, {}).at(0).message ==
          knob +
              " cannot be honoured, since the agent is not root, or may not mount; no job will start here");
  }
  CHECK_FALSE(Planner({}, {}, {}).try_plan("EncryptExecuteDirectory = true"));
  CHECK_FALSE(
      Planner({"DISABLE_EXECUTE_DIRECTORY_ENCRYPTION=true"}).try_plan("EncryptExecuteDirectory = true"));
}

TEST_CASE("a job's share of the kernel's processes is ample, and never all") {
  CHECK(node::share_of_tasks(4'194'304, 1, 128) == 24'576);
  CHECK(node::share_of_tasks(131'072, 1, 128) == 4096);
  CHECK(node::share_of_tasks(2048, 1, 8) == 512);
  CHECK(node::share_of_tasks(2048, 8, 8) == 1536);
  CHECK(node::share_of_tasks(0, 1, 8) == 0);
}

}  // namespace startd::job
