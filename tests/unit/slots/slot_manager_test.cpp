#include "slots/carving/slot_manager.h"

#include "tests/unit/slots/fixtures.h"

namespace startd::slots {
namespace {

using test::error_of;
using test::must;

const Knobs kStatic = {"SLOT_TYPE_0_PARTITIONABLE=false"};
const Knobs kBackfill = {"NUM_SLOTS_TYPE_1=1", "SLOT_TYPE_1_PARTITIONABLE=true", "NUM_SLOTS_TYPE_2=1",
                         "SLOT_TYPE_2_PARTITIONABLE=true", "SLOT_TYPE_2_BACKFILL=true"};

std::int64_t free_cpus(const SlotManager& manager, std::string_view slot) {
  return manager.unclaimed(*manager.spec_of(slot)).resources.cpus;
}

}  // namespace

TEST_CASE("dynamic slots are carved, named and returned") {
  SlotManager manager = TestNode(kTwoNodes).manager();
  CHECK(must(manager.carve("slot1", cpus_request(8, 1000))).allocation.name == "slot1_1");
  CHECK(must(manager.carve("slot1", cpus_request(5))).allocation.name == "slot1_2");
  CHECK(manager.unclaimed(manager.layout().slots[0]).resources.memory_mib == 15000);
  CHECK(manager.idle_cpus().size() == 3);
  CHECK(manager.largest_free(manager.layout().slots[0]).numa == 3);
  manager.release("slot1_1");
  manager.release("slot1_1");
  CHECK(free_cpus(manager, "slot1") == 11);
  CHECK(must(manager.carve("slot1", cpus_request(1))).allocation.name == "slot1_1");
  CHECK(join(manager.slot_names(), " ") == "slot1 slot1_1 slot1_2");
  CHECK_FALSE(manager.carve("slot1_1", cpus_request(1)));
  CHECK_FALSE(manager.occupy("slot1"));
}

TEST_CASE("a refusal tells never from not now") {
  SlotManager manager = TestNode(kTwoNodes).manager();
  must(manager.take(cpus_request(13, 15000)));
  const std::vector<std::tuple<Request, std::string, bool>> cases = {
      {cpus_request(8), "needs 8 CPUs, 3 are free", true},
      {cpus_request(1, 2000), "needs 2000 MiB of memory, 1000 MiB are free", true},
      {cpus_request(17), "needs 17 CPUs, but this machine has only 16", false},
      {gpus_request(1, 1), "needs 1 GPU, but this machine has none", false},
      {cpus_request(0), "a slot needs at least 1 CPU, not 0", false},
      {cpus_request(1, -5), "-5 is no valid amount of memory", false},
  };
  for (const auto& [request, message, later] : cases) {
    const Result<Grant> refusal = manager.take(request);
    CHECK(error_of(refusal) == message);
    CHECK(fits_later(refusal.error()) == later);
  }
}

TEST_CASE("a local job takes the slot that fits best, and only what it asked for") {
  SlotManager manager = TestNode(kTwoNodes, {"SLOT_TYPE_1=cpus=8", "NUM_SLOTS_TYPE_1=1", "SLOT_TYPE_2=cpus=4",
                                             "NUM_SLOTS_TYPE_2=2"})
                            .manager();
  const Allocation first = must(manager.take(cpus_request(2))).allocation;
  CHECK(first.name == "slot2");
  CHECK(first.cpus.size() == 2);
  CHECK(must(manager.take(cpus_request(5))).allocation.name == "slot1");
  CHECK(must(manager.take(cpus_request(1))).allocation.name == "slot3");
  CHECK(fits_later(manager.take(cpus_request(1)).error()));
  CHECK(error_of(manager.take(cpus_request(9))) ==
        "needs 9 CPUs, but a job must fit one slot, and the widest, slot1, has only 8");
}

TEST_CASE("a static slot is occupied whole, on its own CPUs, and never moves") {
  SlotManager manager = TestNode(kTwoNodes, {"SLOT_TYPE_1=1/2", "NUM_SLOTS_TYPE_1=2"}).manager();
  const Allocation held = must(manager.occupy("slot2")).allocation;
  CHECK(held.cpus.to_string() == "8-15");
  CHECK(held.resources.memory_mib == 8000);
  CHECK(must(manager.occupy("slot2")).allocation == held);
  manager.set_movable("slot2", true);
  CHECK_FALSE(manager.find("slot2")->movable);
  manager.release("slot2");
  CHECK(manager.allocations().empty());
}

TEST_CASE("without hyperthreads counted, a job owns all threads of its cores") {
  SlotManager manager = TestNode(kTwoNodes, {"COUNT_HYPERTHREAD_CPUS=false"}).manager();
  CHECK(must(manager.take(cpus_request(3))).allocation.cpus.size() == 6);
  CHECK(free_cpus(manager, "slot1") == 5);
}

TEST_CASE("jobs share CPUs evenly when NUM_CPUS exceeds the hardware") {
  for (Knobs knobs : {Knobs(), kStatic}) {
    knobs.emplace_back("NUM_CPUS=8");
    SlotManager manager = TestNode(kFourCores, knobs).manager();
    std::map<int, int> jobs_on;
    for (int i = 0; i < 8; ++i) ++jobs_on[must(manager.take(cpus_request(1))).allocation.cpus.first()];
    CHECK(jobs_on == std::map<int, int>{{0, 2}, {1, 2}, {2, 2}, {3, 2}});
    CHECK_FALSE(manager.take(cpus_request(1)));
  }
}

TEST_CASE("a job gets GPUs that are near each other, and CPUs near them") {
  SlotManager manager = TestNode(kTwoNodes, {}, three_gpus()).manager();
  const Allocation single = must(manager.take(gpus_request(2, 1))).allocation;
  CHECK(join(ids_of(single.devices, kGpus), ",") == "GPU-cc");
  CHECK(manager.numa_nodes_of(single.cpus).to_string() == "1");
  const Allocation pair = must(manager.take(gpus_request(2, 2))).allocation;
  CHECK(join(ids_of(pair.devices, kGpus), ",") == "GPU-aa,GPU-bb");
  CHECK(manager.numa_nodes_of(pair.cpus).to_string() == "0");
  CHECK(error_of(manager.take(gpus_request(1, 1))) == "needs 1 GPU, 0 are free");
}

TEST_CASE("a device that is listed twice serves two jobs") {
  SlotManager manager = TestNode(kFourCores, {"MACHINE_RESOURCE_GPUs=CUDA0 CUDA0"}).manager();
  must(manager.take(gpus_request(1, 1)));
  must(manager.take(gpus_request(1, 1)));
  CHECK_FALSE(manager.take(gpus_request(1, 1)));
}

TEST_CASE("an allocation survives being stored, and a damaged record is refused") {
  SlotManager manager = TestNode(kTwoNodes, {"MACHINE_RESOURCE_Share=1"}, three_gpus()).manager();
  Request request = gpus_request(1, 2);
  request.amounts.custom["Share"] = 0.1;
  request.movable = true;
  const Allocation held = must(manager.take(request)).allocation;
  const std::string bytes = held.to_fields().encode();
  CHECK(must(Allocation::from_fields(must(Fields::decode(bytes)))) == held);
  CHECK(manager.restore(held));
  CHECK_FALSE(manager.restore({.name = held.name}));
  CHECK_FALSE(Allocation::from_fields({}));
  for (const char* field : {"version", "slot_id", "cpus", "memory_mib", "cpu_list"}) {
    INFO(field);
    CHECK_FALSE(Allocation::from_fields(must(Fields::decode(Fields().add(field, "-7").encode() + bytes))));
  }
}

TEST_CASE("jobs outlive a change of the slots, and nothing of theirs is offered again") {
  SlotManager before = TestNode(kFourCores).manager();
  const Allocation held = must(before.take(cpus_request(3, 9000))).allocation;

  SECTION("to static slots") {
    SlotManager after = TestNode(kFourCores, kStatic).succeeding(before);
    CHECK(*after.find("slot1_1") == held);
    CHECK(after.repair().moves.empty());
    CHECK_FALSE(must(after.take(cpus_request(1))).allocation.cpus.intersects(held.cpus));
    CHECK_FALSE(after.take(cpus_request(1)));
    CHECK(fits_later(after.occupy("slot1").error()));
    after.release("slot1_1");
    CHECK(after.occupy("slot1"));
  }
  SECTION("to a smaller machine") {
    SlotManager after =
        TestNode(kFourCores, {"NUM_CPUS=2", "MEMORY=4000", "RESERVED_CPU_LIST=0"}).succeeding(before);
    CHECK(after.repair().moves.empty());
    CHECK(after.unclaimed(after.layout().slots[0]).resources.memory_mib == 0);
    CHECK_FALSE(after.take(cpus_request(1)));
  }
}

TEST_CASE("a job whose slot is no longer configured keeps its name and its ad") {
  SlotManager before = TestNode(kFourCores, kStatic).manager();
  must(before.occupy("slot4"));
  const TestNode node(kFourCores);
  const SlotManager after = node.succeeding(before);
  CHECK(after.spec_of("slot4") == nullptr);
  CHECK(free_cpus(after, "slot1") == 3);
  const std::vector<classad::Ad> ads = node.builder().all_ads(after);
  REQUIRE(ads.size() == 2);
  CHECK(ads[1].string("Name") == "slot4@node.example.org");
  CHECK(ads[1].boolean("Start") == true);
}

TEST_CASE("a job that lost CPUs gets others, makes do, or is stranded") {
  SlotManager manager = TestNode(kFourCores).manager();
  must(manager.restore(
      {.name = "slot1_1", .slot_id = 1, .dynamic_id = 1, .resources = {.cpus = 2}, .cpus = {0, 1}}));
  must(manager.restore(
      {.name = "slot1_2", .slot_id = 1, .dynamic_id = 2, .resources = {.cpus = 1}, .cpus = {2}}));

  SECTION("another CPU is free") {
    CHECK(TestNode(kFourCores, {}, {}, {1}).succeeding(manager).repair().moves ==
          std::vector<Move>{{"slot1_1", {0, 3}}});
  }
  SECTION("the job with nothing left comes first, and the other is made whole later") {
    SlotManager degraded = TestNode(kFourCores, {}, {}, {1, 2}).succeeding(manager);
    const Repairs repairs = degraded.repair();
    CHECK(repairs.moves == std::vector<Move>{{"slot1_1", {0}}, {"slot1_2", {3}}});
    CHECK(repairs.stranded.empty());
    CHECK(TestNode(kFourCores).succeeding(degraded).repair().moves == std::vector<Move>{{"slot1_1", {0, 1}}});
  }
  SECTION("none is free") {
    const Repairs repairs = TestNode(kFourCores, {}, {}, {2, 3}).succeeding(manager).repair();
    REQUIRE(repairs.stranded.size() == 1);
    CHECK(repairs.stranded[0].slot == "slot1_2");
    CHECK(repairs.stranded[0].reason == "its CPUs (2) went offline, and no other is free");
  }
}

TEST_CASE("slots that no longer add up after hotplug offer what is left") {
  const Layout layout = TestNode(kFourCores, {"SLOT_TYPE_1=cpus=2", "NUM_SLOTS_TYPE_1=2"}).layout();
  SlotManager manager(std::make_shared<const Layout>(restricted_to(layout, cpu_list("0-2"))));
  CHECK(free_cpus(manager, "slot1") == 2);
  CHECK(must(manager.occupy("slot2")).allocation.cpus.to_string() == "2");
}

TEST_CASE("backfill slots use what primary slots leave, and are told when that ends") {
  SlotManager manager = TestNode(kTwoNodes, kBackfill, three_gpus()).manager();
  must(manager.carve("slot1", cpus_request(4, 4000)));
  CHECK(free_cpus(manager, "slot2") == 12);
  must(manager.carve("slot2", cpus_request(4, 8000)));
  must(manager.carve("slot2", gpus_request(4, 2)));
  CHECK(free_cpus(manager, "slot1") == 12);
  CHECK(manager.conflicts().empty());

  using Conflicts = std::map<std::string, std::string>;
  SECTION("what is free is used first") {
    must(manager.carve("slot1", gpus_request(4, 1)));
    CHECK(manager.conflicts().empty());
  }
  SECTION("the newest gives up its CPUs") {
    const std::string name = must(manager.carve("slot1", cpus_request(6))).allocation.name;
    CHECK(manager.conflicts() == Conflicts{{"slot2_2", "Cpus"}});
    manager.release(name);
    CHECK(manager.conflicts().empty());
  }
  SECTION("memory") {
    must(manager.carve("slot1", cpus_request(1, 6000)));
    CHECK(manager.conflicts() == Conflicts{{"slot2_1", "Memory"}});
  }
  SECTION("a device") {
    must(manager.carve("slot1", gpus_request(1, 3)));
    CHECK(manager.conflicts() == Conflicts{{"slot2_2", "GPU-bb,GPU-aa"}});
  }
}

}  // namespace startd::slots
