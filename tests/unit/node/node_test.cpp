#include "agent/node/node.h"

#include "agent/node/job_guard.h"
#include "agent/node/job_outcome.h"
#include "tests/unit/slots/fixtures.h"

namespace startd::node {
namespace {

Node described_node(const slots::Knobs& knobs) {
  const slots::TestNode made(slots::kFourCores, knobs);
  return {made.machine, made.settings, std::make_shared<const slots::Layout>(made.layout())};
}

Result<slots::Inventory> inventory_by(const std::string& command) {
  const test::TempDir folder;
  const Configured configured = test::must(load_settings(
      {.config_file = folder.write("config", "MACHINE_RESOURCE_INVENTORY_Cards = " + command + "\n"),
       .topology = slots::kFourCores}));
  return take_inventory(configured.machine, configured.settings);
}

}  // namespace

TEST_CASE("folders on one file system are one volume, also before they exist") {
  const test::TempDir folder;
  const Node node =
      described_node({"EXECUTE=" + folder.path(), "SLOT2_EXECUTE=" + folder.path() + "/not/yet"});
  const slots::Volumes volumes = measure_volumes(node.settings);
  REQUIRE(volumes.size() == 2);
  CHECK(volumes.begin()->second.id == volumes.rbegin()->second.id);
  CHECK(volumes.rbegin()->second.free_kib > 0);
}

TEST_CASE("slots divide the volumes that they are given") {
  const Node node = described_node({"EXECUTE=/e", "NUM_SLOTS=2", "MEMORY=2000", "RESERVED_DISK=0"});
  const Node sized =
      test::must(make_node(node.machine, node.settings, {}, slots::Volumes{{"/e", {"1", 5000}}}));
  CHECK(sized.layout->slots.at(1).resources.disk_kib == 2500);
}

TEST_CASE("slots that cannot be sized keep their names and policies, and offer nothing") {
  const slots::TestNode made(slots::kFourCores, {GENERATE("SLOT_TYPE_1=cpus=3", "SLOT_TYPE_1=Cards=1"),
                                                 "NUM_SLOTS_TYPE_1=2", "SLOT_TYPE_1_PREEMPT=true"});
  REQUIRE_FALSE(slots::size_slots(made.hardware, made.settings));
  slots::SlotManager manager(
      std::make_shared<const slots::Layout>(slots::closed_layout(made.hardware, made.settings)));
  CHECK(manager.spec_of("slot2")->settings.policy.preempt.to_string() == "true");
  CHECK_FALSE(manager.take(slots::cpus_request(1)));
}

TEST_CASE("an inventory script that fails costs its resource, and one that is missing is an error") {
  CHECK(test::must(inventory_by("/bin/echo DetectedCards = 2")).find("Cards")->quantity == 2);
  CHECK(test::must(inventory_by("/bin/false")).find("Cards")->quantity == 0);
  CHECK(test::error_of(inventory_by("/no/such/script")).find("/no/such/script") != std::string::npos);
}

TEST_CASE("a job's guard follows its slot, and knobs that depend on the job") {
  const Node node = described_node({"CGROUP_MEMORY_LIMIT_POLICY=hard", "ASSIGN_CPU_AFFINITY=WantsPinning"});
  const slots::Allocation slot{.resources = {.cpus = 2, .memory_mib = 100}, .cpus = slots::cpu_list("2-3")};
  const guard::Guard guard = make_guard(node, slot, slots::ad_from("WantsPinning = true"), true);
  CHECK(guard.pin);
  CHECK(guard.cpus.own == slot.cpus);
  CHECK(guard.memory_limit_bytes == 100 * kMiB);
  CHECK_FALSE(make_guard(node, slot, slots::ad_from("WantsPinning = false"), true).pin);
  CHECK_FALSE(may_be_moved(node.settings, slots::ad_from("WantsPinning = true"), false));
}

TEST_CASE("memory in use is rounded up to HTCondor's units") {
  const classad::Ad use = use_of_slot({.usage = {.peak_memory_bytes = kMiB + 1}});
  CHECK(use.integer("MemoryUsage") == 2);
  CHECK(use.integer("ResidentSetSize") == 1025);
}

}  // namespace startd::node
