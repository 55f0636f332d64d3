#include <algorithm>

#include "tests/unit/slots/fixtures.h"

namespace startd::slots {
namespace {

// Each node has 8000 MiB, and one job of one CPU.
SlotManager with_a_job_on_each_node(std::int64_t requested_mib, std::int64_t used_mib) {
  SlotManager manager = TestNode(kTwoNodes).manager();
  for (const int id : {1, 2}) {
    test::must(manager.restore({.name = fmt::format("slot1_{}", id),
                                .slot_id = 1,
                                .dynamic_id = id,
                                .resources = {.cpus = 1, .memory_mib = requested_mib},
                                .cpus = {8 * (id - 1)},
                                .movable = true,
                                .portable_mib = used_mib}));
  }
  return manager;
}

bool makes_a_job_cross(SlotManager manager) {
  return std::ranges::any_of(test::must(manager.take(cpus_request(8))).moves, &Move::crosses);
}

}  // namespace

TEST_CASE("only a job whose memory is small and can follow crosses") {
  CHECK(makes_a_job_cross(with_a_job_on_each_node(1000, kMostPortableMib)));
  CHECK_FALSE(makes_a_job_cross(with_a_job_on_each_node(1000, kMostPortableMib + 1)));
  CHECK_FALSE(makes_a_job_cross(with_a_job_on_each_node(kMostPortableMib + 1, 128)));
  // What a supervisor or a record of 0.1.0 leaves it at.
  CHECK_FALSE(makes_a_job_cross(with_a_job_on_each_node(1000, 0)));
}

TEST_CASE("the other node needs the memory, by its jobs' requests and by the kernel's count") {
  for (const std::int64_t neighbour_mib : {6000, 6001}) {
    SlotManager crowded = with_a_job_on_each_node(2000, 128);
    crowded.release("slot1_2");
    test::must(crowded.restore({.name = "slot1_2",
                                .slot_id = 1,
                                .dynamic_id = 2,
                                .resources = {.cpus = 1, .memory_mib = neighbour_mib},
                                .cpus = {8}}));
    CHECK(makes_a_job_cross(crowded) == (neighbour_mib == 6000));
  }
  SlotManager manager = with_a_job_on_each_node(0, 128);
  const std::int64_t available = GENERATE(127, 128);
  manager.set_crossing_facts({.available_mib = [=](int) { return available; }});
  CHECK(makes_a_job_cross(manager) == (available == 128));
}

TEST_CASE("a job that has crossed rests, through a restart too") {
  SlotManager manager = with_a_job_on_each_node(0, 128);
  manager.set_crossing_facts({.now = 100});
  const Grant wide = test::must(manager.take(cpus_request(8)));
  const Allocation crossed = *TestNode(kTwoNodes).succeeding(manager).find(wide.moves.at(0).slot);
  CHECK_FALSE(crossed.cpus.intersects(wide.allocation.cpus));
  CHECK(memory_to_cross(crossed, 100 + kCrossingRestSeconds - 1) == 0);
  CHECK(memory_to_cross(crossed, 100 + kCrossingRestSeconds) == 128);
}

TEST_CASE("a job that requests too much to cross is placed as one that stays") {
  const auto placed = [](std::int64_t requested_mib, std::int64_t portable_mib) {
    SlotManager manager = TestNode(kTwoNodes).manager();
    int id = 0;
    for (const CpuSet& cpus : {CpuSet{0, 1, 2, 3, 4, 5}, CpuSet{8, 9, 10, 11}}) {
      ++id;
      test::must(manager.restore({.name = fmt::format("slot1_{}", id),
                                  .slot_id = 1,
                                  .dynamic_id = id,
                                  .resources = {.cpus = cpus.size()},
                                  .cpus = cpus}));
    }
    return test::must(manager.take({.amounts = {.cpus = 1, .memory_mib = requested_mib},
                                    .movable = true,
                                    .portable_mib = portable_mib}))
        .allocation;
  };
  const Allocation large = placed(kMostPortableMib + 1, kUnmeasuredMib);
  CHECK(large.portable_mib == 0);
  CHECK(large.cpus == placed(kMostPortableMib, 0).cpus);
  CHECK(large.cpus != placed(kMostPortableMib, kUnmeasuredMib).cpus);
}

TEST_CASE("a job stays with its GPU, and on a machine of one node") {
  CHECK(memory_to_cross({.devices = {{"GPUs", {"GPU-aa"}}}, .portable_mib = 128}, 0) == 0);
  SlotManager manager = TestNode(kFourCores).manager();
  CHECK(test::must(manager.take({.movable = true, .portable_mib = 128})).allocation.portable_mib == 0);
}

}  // namespace startd::slots
