#include "agent/job/features/site_limits.h"

#include <cmath>

#include "agent/guard/task_table.h"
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
    CHECK_FALSE(planner.try_plan(cut_off + R"(; TransferPlugins = "own=plugin")"));
    CHECK(planner.try_plan(spared + R"(; TransferPlugins = "own=plugin")"));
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

TEST_CASE("on a full table of processes the largest job goes first, and a small one never") {
  CHECK(guard::patience_with_full_table(2048, 4096) == 0);
  CHECK(guard::patience_with_full_table(1024, 4096) == 30);
  CHECK(std::isinf(guard::patience_with_full_table(512, 4096)));
  CHECK(std::isinf(guard::patience_with_full_table(512, 0)));
}

}  // namespace startd::job
