#include <random>

#include "tests/unit/slots/fixtures.h"

namespace startd::slots {

using test::must;

TEST_CASE("a job keeps off the CPUs of other agents while any is free") {
  const Knobs knobs = GENERATE(Knobs{}, Knobs{"NUM_CPUS=1"}, Knobs{"NUM_CPUS=8"}, Knobs{"NUM_SLOTS=4"},
                               Knobs{"NUM_CPUS=1", "NUM_SLOTS=1"});
  SlotManager manager = TestNode(kFourCores, knobs).manager();
  manager.set_neighbours({{cpu_list("0-1")}, {cpu_list("3")}});
  CHECK(must(manager.take(cpus_request(1))).allocation.cpus == cpu_list("2"));
}

TEST_CASE("on a full host a job shares the least loaded CPU, and none of its own agent's") {
  const Knobs knobs = GENERATE(Knobs{}, Knobs{"NUM_SLOTS=4"});
  SlotManager manager = TestNode(kFourCores, knobs).manager();
  manager.set_neighbours({{cpu_list("0-3")}, {cpu_list("0-1,3")}});
  CHECK(must(manager.take(cpus_request(1))).allocation.cpus == cpu_list("2"));
  for (int job = 0; job < 3; ++job) must(manager.take(cpus_request(1)));
  CHECK(manager.held_cpus() == cpu_list("0-3"));
  CHECK_FALSE(manager.take(cpus_request(1)));
}

TEST_CASE("on a full host a job rather shares with a container") {
  SlotManager manager = TestNode(kFourCores).manager();
  manager.set_neighbours({{cpu_list("0-2")}, {cpu_list("3"), true}});
  CHECK(must(manager.take(cpus_request(1))).allocation.cpus == cpu_list("3"));
}

TEST_CASE("neighbours cost no slot any of its CPUs") {
  const Knobs knobs = GENERATE(Knobs{}, Knobs{"SLOT_LAYOUT=numa"}, Knobs{"NUM_SLOTS=4"},
                               Knobs{"SLOT_TYPE_0_PARTITIONABLE=false"});
  SlotManager manager = TestNode(kTwoNodes, knobs).manager();
  std::mt19937 random(3);
  for (int step = 0; step < 600; ++step) {
    CpuSet taken;
    for (auto count = random() % 24; count > 0; --count) taken.insert(static_cast<int>(random() % 16));
    manager.set_neighbours({{taken}});
    const auto jobs = std::ssize(manager.allocations());
    if (jobs == 16 || (jobs > 0 && random() % 5 < 2)) {
      manager.release(std::string(manager.allocations()[random() % jobs].name));
    } else {
      const bool has_room = (taken | manager.held_cpus()).size() < 16;
      REQUIRE((!must(manager.take({.movable = true})).allocation.cpus.intersects(taken) || !has_room));
    }
    manager.leave_shared_cpus();
    REQUIRE(manager.held_cpus().size() == std::ssize(manager.allocations()));
  }
}

TEST_CASE("a movable job leaves a shared CPU once another is free") {
  SlotManager manager = TestNode(kFourCores).manager();
  manager.set_neighbours({{cpu_list("0-3")}});
  const Allocation job = must(manager.take({.movable = true})).allocation;
  CHECK(manager.leave_shared_cpus().empty());
  const CpuSet freed{(job.cpus.first() + 1) % 4};
  manager.set_neighbours({{cpu_list("0-3") - freed}});
  CHECK(manager.leave_shared_cpus() == std::vector<Move>{{job.name, freed}});
  CHECK(manager.leave_shared_cpus().empty());
}

}  // namespace startd::slots
