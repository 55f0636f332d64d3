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
  CHECK(makes_a_job_cross(with_a_job_on_each_node(3000, kMostPortableMib)));
  CHECK_FALSE(makes_a_job_cross(with_a_job_on_each_node(3000, kMostPortableMib + 1)));
  // What a supervisor or a record of 0.1.0 leaves it at.
  CHECK_FALSE(makes_a_job_cross(with_a_job_on_each_node(3000, 0)));
}

TEST_CASE("the other node needs the memory, by its jobs' requests and by the kernel's count") {
  CHECK(makes_a_job_cross(with_a_job_on_each_node(4000, 128)));
  CHECK_FALSE(makes_a_job_cross(with_a_job_on_each_node(4001, 128)));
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

TEST_CASE("a job stays with its GPU, and on a machine of one node") {
  CHECK(memory_to_cross({.devices = {{"GPUs", {"GPU-aa"}}}, .portable_mib = 128}, 0) == 0);
  SlotManager manager = TestNode(kFourCores).manager();
  CHECK(test::must(manager.take({.movable = true, .portable_mib = 128})).allocation.portable_mib == 0);
}

}  // namespace startd::slots
