#include "slots/ads/obstacles.h"
#include "tests/unit/job/planner.h"

namespace startd::job {

TEST_CASE("a job that needs what the node lacks is refused by name, and gets no plan") {
  const Planner planner({"SLOT_TYPE_0_PARTITIONABLE=false", "FILESYSTEM_DOMAIN=nfs"});
  const slots::AdBuilder builder(planner.node.machine, planner.node.settings, *planner.node.layout,
                                 {.of_features = planner.features.attributes()}, {});
  const classad::Ad slot = builder.slot_ad(planner.test_node.manager(), "slot1");
  const auto obstacles_to = [&](const std::string& job) {
    return slots::find_obstacles(ad_of("Requirements = true; " + job), slot);
  };
  for (const char* job :
       {"", R"(JobUniverse = 5; StreamOut = false; WantIOProxy = false; OAuthServicesNeeded = "")",
        R"(x509userproxy = "/p"; OAuthServicesNeeded = "box")",
        R"(StreamOut = true; WantIOProxy = true; DeferralTime = 5; SuccessCheckpointExitCode = 85)",
        R"(StreamOut = true; ShouldTransferFiles = "IF_NEEDED"; FileSystemDomain = "NFS")"}) {
    INFO(job);
    CHECK(obstacles_to(job).empty());
    CHECK(planner.try_plan(job));
  }
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"JobUniverse = 10", "universes"},
      {"WantDocker = true", "containers"},
      {"ContainerImage = \"a\"", "containers"},
      {"SendCredential = true", "Kerberos tickets"}};
  for (const auto& [job, feature] : cases) {
    INFO(job);
    const std::vector<slots::Obstacle> obstacles = obstacles_to(job);
    REQUIRE(obstacles.size() == 1);
    CHECK(feature_behind(obstacles[0].clause).starts_with(feature));
    CHECK(error_of(planner.try_plan(job)).starts_with("this node does not support " + feature));
  }
}

TEST_CASE("MOUNT_UNDER_SCRATCH is evaluated over the job, among the folders that it spells out") {
  const Planner planner({R"(MOUNT_UNDER_SCRATCH=WantTmp ? "/tmp,/var/tmp" : "/scratch")"});
  CHECK(node::scratch_mounts(planner.node.settings) == Names{"/tmp", "/var/tmp", "/scratch"});
  CHECK(planner.plan("WantTmp = true").scratch_mounts == Names{"/tmp", "/var/tmp"});
  CHECK(planner.plan("WantTmp = true").environment.at("TMPDIR") == "/tmp");
  CHECK(planner.plan("WantTmp = false").scratch_mounts == Names{"/scratch"});
  CHECK(planner.plan("WantTmp = false").environment.at("TMPDIR") == "/box");
  CHECK(planner.plan("WantTmp = true", {"/tmp/box", true}).environment.at("TMPDIR") == "/tmp/box");
  CHECK(planner.try_plan("").error().code == ENOTSUP);
}

TEST_CASE("a slot type may have feature knobs, and so attributes, of its own") {
  Planner planner(
      {"NUM_SLOTS_TYPE_1=1", "NUM_SLOTS_TYPE_2=1", R"ad(STARTER_JOB_ENVIRONMENT="PART=$(Part)")ad",
       "Part=slow", "SLOT_TYPE_2.Part=very$(Part)", "STARTER.USER_JOB_WRAPPER=/a",
       "SLOT_TYPE_2.USER_JOB_WRAPPER=/b", "SLOT_TYPE_2.STARTER_DISABLE_USER_SUPPLIED_TRANSFER_PLUGINS=true"});
  for (const auto& [type, part, wrapper] : {std::tuple(1, "slow", "/a"), std::tuple(2, "veryslow", "/b")}) {
    planner.allocation.type_id = type;
    CHECK(planner.plan("").environment.at("PART") == part);
    CHECK(planner.plan("").spec.executable == wrapper);
    classad::Ad slot = planner.features.attributes();
    slot.set("SlotTypeID", type);
    CHECK(slot.boolean("HasJobTransferPlugins") == (type == 1));
  }
}

TEST_CASE("a site can turn away jobs with PreCmd or PostCmd") {
  const Planner planner({"STARTER_ALLOW_JOB_PRE_AND_POST_CMD=TARGET.Trusted"});
  const auto fits = [&](const std::string& job) {
    classad::Ad slot = planner.features.attributes();
    const classad::Ad ad = ad_of(job);
    return classad::evaluate(*slot.find("SupportsJobFeatures"), &slot, &ad).is_true();
  };
  CHECK(fits("JobUniverse = 5"));
  CHECK(!fits(R"(PreCmd = "a")"));
  CHECK(!fits(R"(PostCmd = "a"; Trusted = false)"));
  CHECK(fits(R"(PostCmd = "a"; Trusted = true)"));
}

TEST_CASE("without mounts, a job's temporary folder is its sandbox") {
  const JobPlan plan = Planner({}, {}, {.uid = 1000}).plan("");
  CHECK(plan.scratch_mounts.empty());
  CHECK(plan.environment.at("TMPDIR") == "/box");
}

TEST_CASE("a job sees its own GPUs, whatever it asks for") {
  Planner planner({"MACHINE_RESOURCE_INVENTORY_GPUs=condor_gpu_discovery"}, slots::three_gpus());
  planner.allocation.devices["GPUs"] = {"GPU-bb"};
  CHECK(planner.plan(R"(Environment = "CUDA_VISIBLE_DEVICES=0,1")").environment.at("CUDA_VISIBLE_DEVICES") ==
        "GPU-bb-2");
}

TEST_CASE("whether other CPUs are hidden may depend on the job") {
  const Planner planner({"HIDE_OTHER_CPUS=WantAll =!= true"});
  CHECK(planner.plan("").spec.guard.hide_other_cpus);
  CHECK(planner.plan("").spec.guard.cpus.own == planner.allocation.cpus);
  CHECK_FALSE(planner.plan("WantAll = true").spec.guard.hide_other_cpus);
}

}  // namespace startd::job
