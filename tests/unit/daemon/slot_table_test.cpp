#include <unistd.h>

#include "tests/unit/daemon/table_rig.h"

namespace startd::daemon {
namespace {

slots::Knobs health_knobs() {
  return {"STARTD_CRON_JOBLIST=h", "STARTD_CRON_H_EXECUTABLE=/bin/true", "STARTD_CRON_H_PERIOD=5m",
          "START=Well =?= true", "PREEMPT=Well =!= true"};
}

void report_health(TableRig& rig, std::string_view attributes) {
  rig.table->store_cron_ad(rig.services.node.settings.cron.jobs.at(0),
                           {.attributes = slots::ad_from(attributes)});
  rig.table->poll({});
  rig.turn();
}

}  // namespace

TEST_CASE("a slot is gone with its claim, and its parent whole again") {
  TableRig rig;
  Slot& slot = rig.start_job(3);
  CHECK(rig.text("slot1", "Cpus") == "13");
  slot.state.kill(now().uptime, {"test"});
  slot.state.end_job(now().uptime);
  rig.table->touch(slot, Change::urgent);
  rig.turn();
  CHECK(rig.table->find("slot1_1") == nullptr);
  CHECK(rig.text("slot1", "Cpus") == "16");
}

TEST_CASE("every slot that gains by the end of a job from an earlier layout is announced") {
  TableRig rig;
  Slot& slot = rig.start_job(16);
  rig.services.node = rig.node_of({"SLOT_LAYOUT=numa"});
  rig.table->rebuild({});
  rig.turn();
  CHECK(rig.text("slot2", "Cpus") == "0");
  rig.changes.clear();
  slot.tenant.reset();
  rig.table->give_back(slot);
  CHECK(rig.changes["slot2"] == Change::urgent);
  CHECK(rig.text("slot2", "Cpus") == "8");
}

TEST_CASE("a node is closed until its health is known") {
  TableRig rig({"STARTD_CRON_JOBLIST=h", "STARTD_CRON_H_EXECUTABLE=/bin/true", "STARTD_CRON_H_PERIOD=5m",
                "START=Sick =!= true"});
  CHECK(rig.text("slot1", "Requirements") == "false");
  rig.table->cron_job_ran(rig.services.node.settings.cron.jobs.at(0).name);
  CHECK(rig.text("slot1", "Requirements") != "false");
}

TEST_CASE("a restart evicts no job for want of a script's attribute") {
  TableRig rig(health_knobs());
  report_health(rig, "Well = true");
  const Slot& slot = rig.start_job(1);
  const bool is_remembered = GENERATE(true, false);
  if (!is_remembered) rig.records.remove("cron");
  rig.hear_from(rig.restart_under(slot));
  CHECK(rig.text("slot1_1", "Well") == (is_remembered ? "true" : "-"));
  CHECK(rig.text("slot1_1", "Activity") == "\"Busy\"");
  report_health(rig, "Well = false");
  CHECK(rig.text("slot1_1", "State") == "\"Preempting\"");
}

TEST_CASE("the attributes of a script that is no longer configured are forgotten") {
  TableRig rig(health_knobs());
  report_health(rig, "Well = true");
  rig.services.node = rig.node_of({});
  rig.begin();
  rig.table->take_over(rig.records.load());
  CHECK(rig.text("slot1", "Well") == "-");
}

TEST_CASE("after a restart the jobs' load is not taken for the owner's") {
  TableRig rig({"PREEMPT=TotalLoadAvg - TotalCondorLoadAvg > 0.5"});
  FakeTenant& tenant = rig.restart_under(rig.start_job(4), {.load = 4});
  rig.turn();
  rig.hear_from(tenant);
  CHECK(rig.text("slot1_1", "TotalCondorLoadAvg") == "4.0");
  CHECK(rig.text("slot1_1", "Activity") == "\"Busy\"");

  // The machine's average still counts work that has just stopped.
  tenant.busy_cpus = 0;
  rig.hear_from(rig.restart_under(*rig.table->find("slot1_1"), {.load = 4}));
  CHECK(rig.text("slot1_1", "Activity") == "\"Busy\"");
  rig.table->poll({.load = 6});
  rig.turn();
  CHECK(rig.text("slot1_1", "State") == "\"Preempting\"");
}

TEST_CASE("a missing EXECUTE folder closes the node until it is back") {
  TableRig rig;
  const auto wait_for_fault = [&rig](bool wanted) {
    return rig.loop.run_until(
        [&] {
          rig.table->poll({});
          return rig.table->has_fault(FaultSource::folders) == wanted;
        },
        std::chrono::seconds(60));
  };
  REQUIRE(rmdir(rig.execute.path().c_str()) == 0);
  REQUIRE(wait_for_fault(true));
  CHECK(rig.text("slot1", "Requirements") == "false");
  CHECK(rig.text("slot1", "NodeFault").find(rig.execute.path()) != std::string::npos);
  rig.execute.write("file", "");
  CHECK(wait_for_fault(false));
}

}  // namespace startd::daemon
