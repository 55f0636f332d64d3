#include "slots/ads/slot_ad.h"

#include "slots/ads/obstacles.h"
#include "tests/unit/slots/fixtures.h"

namespace startd::slots {
namespace {

// The attributes' texts, with "-" for one that is absent.
std::string texts_in(const classad::Ad& ad, std::string_view names) {
  std::vector<std::string> texts;
  for (const std::string& name : split(names))
    texts.push_back(ad.contains(name) ? ad.find(name)->to_string() : "-");
  return join(texts, " ");
}

}  // namespace

TEST_CASE("a partitionable slot and its child add up") {
  const TestNode node(kTwoNodes, {"STARTD_SLOT_ATTRS=Cpus"});
  SlotManager manager = node.manager();
  test::must(manager.carve("slot1", {.amounts = {.cpus = 10, .memory_mib = 3072, .disk_kib = 2048}}));
  const std::vector<classad::Ad> ads = node.builder().all_ads(manager);
  REQUIRE(ads.size() == 2);
  CHECK(texts_in(
            ads[0],
            "Cpus Memory TotalSlotCpus TotalSlots NumDynamicSlots LargestFreeNumaCpus LargestFreeL3Cpus") ==
        "6 12928 16 2 1 6 6");
  CHECK(texts_in(ads[0], "ChildCpus ChildName ChildRemoteUser slot1_1_Cpus AssignedCpuList") ==
        R"({ 10 } { "slot1_1@node.example.org" } { undefined } 10 -)");
  CHECK(texts_in(
            ads[1],
            "SlotType SlotID DSlotId ParentSlotId Cpus TotalSlotDisk AssignedNumaNodes PartitionableSlot") ==
        R"("Dynamic" 1 1 1 10 2048.0 "0-1" -)");
  CHECK(ads[1].string("AssignedCpuList") == manager.find("slot1_1")->cpus.to_string());
  CHECK(ads[0].base() == ads[1].base());
}

TEST_CASE("leftovers list their children only if the slot or the job asks about them") {
  const auto lists_children = [](const std::string& start, const std::string& job) {
    const TestNode node(kTwoNodes, {"START=" + start});
    SlotManager manager = node.manager();
    test::must(manager.carve("slot1", {.amounts = {.cpus = 1, .memory_mib = 128, .disk_kib = 1024}}));
    const AdBuilder builder = node.builder();
    const classad::Ad ad = builder.leftovers_ad(builder.all_ads(manager).front(), ad_from(job));
    CHECK(ad.integer("NumDynamicSlots") == 1);
    return ad.contains("ChildCpus");
  };
  CHECK_FALSE(lists_children("true", "[Requirements = TARGET.Cpus > 0]"));
  CHECK(lists_children("true", "[Requirements = Alone; Alone = size(TARGET.childname) == 0]"));
  CHECK(lists_children("sum(ChildCpus) < 8", "[Requirements = true]"));
}

TEST_CASE("condor_submit's GPU clause counts the devices that are still free") {
  const TestNode node(kTwoNodes, {}, three_gpus());
  const classad::Ad job =
      ad_from("[RequireGPUs = Capability > 8; Found = countMatches(MY.RequireGPUs, TARGET.AvailableGPUs)]");
  SlotManager manager = node.manager();
  const AdBuilder builder = node.builder();
  const classad::Ad idle = builder.slot_ad(manager, "slot1");
  CHECK(job.integer("Found", &idle) == 1);
  CHECK(texts_in(idle, "GPUs DetectedGPUs GPUs_ECCEnabled GPUs_Capability") ==
        R"(3 "GPU-aa, GPU-bb, GPU-cc" true -)");

  test::must(manager.take(gpus_request(1, 1)));
  const classad::Ad parent = builder.slot_ad(manager, "slot1");
  const classad::Ad child = builder.slot_ad(manager, "slot1_1");
  CHECK(job.integer("Found", &parent) == 0);
  CHECK(job.integer("Found", &child) == 1);
  CHECK(texts_in(parent, "GPUs TotalSlotGPUs") == "2 3");
  CHECK(texts_in(child, "GPUs AssignedGPUs GPUs_Capability GPUs_Id") == R"(1 "GPU-cc" 9.0 -)");
}

TEST_CASE("readings reach the slots that they concern") {
  const TestNode node(kFourCores, {"NUM_SLOTS=2", "SLOTS_CONNECTED_TO_KEYBOARD=1", "RESERVED_DISK=1"});
  AdBuilder builder = node.builder();
  CHECK(texts_in(*builder.machine_ad(), "KFlops TotalLoadAvg") == "- -");
  builder.set_readings({.now = 1100,
                        .start_time = 1000,
                        .load = 3.5,
                        .job_load = 1,
                        .keyboard_idle = 7,
                        .kflops = 99,
                        .free_disk_kib = {{node.settings.any_slot.execute, 5000}}});
  const std::vector<classad::Ad> ads = builder.all_ads(node.manager());
  CHECK(texts_in(ads[0], "LoadAvg KeyboardIdle KFlops Disk") == "2.0 7 99 3976");
  CHECK(builder.slot_ad(node.manager(), "slot1", 1000).integer("Disk") == 2976);
  CHECK(texts_in(ads[1], "LoadAvg KeyboardIdle") == "0.5 1300");
}

TEST_CASE("obstacles are followed through references, to the values of both sides") {
  const classad::Ad slot = ad_from(
      "[Requirements = Start; Start = true && Small; Small = TARGET.Size <= Most; Most = 2 * Cpus; Cpus = "
      "4]");
  const std::vector<Obstacle> obstacles = find_obstacles(ad_from("[Requirements = true; Size = 9]"), slot);
  REQUIRE(obstacles.size() == 1);
  CHECK(join(obstacles[0].path, " ") == "Requirements Start Small");
  CHECK(obstacles[0].evidence == std::vector<Evidence>{{Party::job, "Size", "", "9"},
                                                       {Party::slot, "Most", "2 * Cpus", "8"},
                                                       {Party::slot, "Cpus", "", "4"}});
}

TEST_CASE("circular and doubling references end the search for obstacles") {
  const classad::Ad slot = ad_from("[Requirements = true]");
  CHECK(find_obstacles(ad_from("[Requirements = a; a = b; b = a]"), slot).size() == 1);
  std::string doubling = "Requirements = a0\na12 = false || false\n";
  for (int i = 0; i < 12; ++i) doubling += fmt::format("a{0} = a{1} && a{1}\n", i, i + 1);
  CHECK(find_obstacles(ad_from(doubling), slot).size() == 1);
}

}  // namespace startd::slots
