#include "slots/sizing/layout.h"

#include "slots/sizing/shares.h"
#include "tests/unit/slots/fixtures.h"

namespace startd::slots {
namespace {

// Each slot as "CPUs/memory@list".
std::string sizes_of(const Layout& layout) {
  std::vector<std::string> slots;
  for (const SlotSpec& slot : layout.slots) {
    slots.push_back(
        fmt::format("{}/{}@{}", slot.resources.cpus, slot.resources.memory_mib, slot.cpus.to_string()));
  }
  return join(slots, " ");
}

std::string findings_of(const TestNode& node) {
  std::string text;
  for (const config::Finding& finding : check_slots(node.hardware, node.settings))
    text += finding.message + "\n";
  return text;
}

}  // namespace

TEST_CASE("slots get their sizes and their CPUs") {
  const std::vector<std::pair<Knobs, std::string>> cases = {
      {{}, "16/16000@0-15"},
      {{"NUM_CPUS=4"}, "4/16000@0-15"},
      {{"NUM_SLOTS=2"}, "8/8000@0-7 8/8000@8-15"},
      {{"COUNT_HYPERTHREAD_CPUS=false", "NUM_SLOTS=2"}, "4/8000@0-7 4/8000@8-15"},
      {{"RESERVED_CPU_LIST=0-1"}, "14/16000@2-15"},
      {{"RESERVED_CPU_LIST=0-1", "NUM_CPUS=16"}, "14/16000@2-15"},
      {{"RESERVED_CPU_LIST=0-1", "COUNT_HYPERTHREAD_CPUS=false"}, "7/16000@2-15"},
      {{"SLOT_LAYOUT=numa"}, "8/8000@0-7 8/8000@8-15"},
      {{"SLOT_LAYOUT=kind"}, "16/16000@0-15"},
      {{"SLOT_LAYOUT=socket", "RESERVED_CPU_LIST=0-3"}, "4/5333@4-7 8/10667@8-15"},
      {{"SLOT_LAYOUT=l3", "NUM_CPUS=32"}, "16/8000@0-7 16/8000@8-15"},
      {{"SLOT_LAYOUT=numa", "NUM_CPUS=1"}, "1/16000@0-7"},
      {{"SLOT_LAYOUT=numa", "SLOT_TYPE_1=50%", "SLOT_TYPE_1_PARTITIONABLE=true", "NUM_SLOTS_TYPE_1=1"},
       "4/4000@0-7 4/4000@8-15"},
  };
  for (const auto& [knobs, expected] : cases) {
    INFO(join(knobs, " "));
    CHECK(sizes_of(TestNode(kTwoNodes, knobs).layout()) == expected);
  }
}

TEST_CASE("rounding never hands out more CPUs than there are") {
  const Layout layout = TestNode("pack:1 core:29 pu:1", {"NUM_SLOTS=10"}).layout();
  CHECK(layout.slots.back().resources.cpus == 2);
  CHECK_FALSE(layout.shares_cpus);
}

TEST_CASE("SLOT_LAYOUT gives each part the GPUs near it") {
  const Layout layout =
      TestNode(kTwoNodes, {"SLOT_LAYOUT=numa", "MACHINE_RESOURCE_Tapes=3"}, three_gpus()).layout();
  CHECK(join(ids_of(layout.slots[0].devices, kGpus), ",") == "GPU-aa,GPU-bb");
  CHECK(join(ids_of(layout.slots[1].devices, kGpus), ",") == "GPU-cc");
  CHECK(layout.slots[0].resources.amount_of("tapes") + layout.slots[1].resources.amount_of("tapes") == 3);
}

TEST_CASE("a slot type gets a GPU near its CPUs") {
  const Layout layout =
      TestNode(kTwoNodes, {"SLOT_TYPE_1=cpus=8, GPUs=1", "NUM_SLOTS_TYPE_1=2"}, three_gpus()).layout();
  CHECK(join(ids_of(layout.slots[1].devices, kGpus), ",") == "GPU-cc");
}

TEST_CASE("findings say what is wrong or surprising, with numbers") {
  const std::vector<std::pair<Knobs, std::string>> cases = {
      {{"SLOT_TYPE_1=cpus=6", "NUM_SLOTS_TYPE_1=3"},
       "the 3 slots need 18 CPUs, 2 more than the 16 on offer; slot3"},
      {{"SLOT_TYPE_1=memory=20G", "NUM_SLOTS_TYPE_1=1"},
       "needs 20480 MiB of memory, 4480 more than the 16000"},
      {{"SLOT_TYPE_1=GPUs=1", "NUM_SLOTS_TYPE_1=1"}, "needs 1 GPUs, 1 more than the 0"},
      {{"SLOT_TYPE_1=cpus=6", "NUM_SLOTS_TYPE_1=2"}, "no slot gets 4 of 16 CPUs"},
      {{"SLOT_TYPE_1=cpus=5", "NUM_SLOTS_TYPE_1=3"}, "these span nodes: slot3"},
      {{"NUM_SLOTS=16"}, "these 16 slots share 8 cores"},
      {{"NUM_CPUS=20"}, "NUM_CPUS is 20 on 16 hardware threads"},
      {{"NUM_CPUS=2000000"}, "the limit is 1000000"},
      {{"NUM_SLOTS=20000"}, "the limit is 10000"},
      {{"RESERVED_CPU_LIST=0-15"}, "leaves no CPU"},
      {{"RESERVED_CPU_LIST=40"}, "does not have anyway: 40"},
      {{"RESERVED_MEMORY=16000"}, "leaves nothing of 16000 MiB"},
      {{"SLOT_LAYOUT=numa", "NUM_SLOTS=4"}, "SLOT_LAYOUT has no effect"},
      {{"MACHINE_RESOURCE_Cards=a b", "ENVIRONMENT_FOR_AssignedCards=CARD=/(/x/"},
       "'(' is no regular expression"},
  };
  for (const auto& [knobs, expected] : cases) {
    const std::string findings = findings_of(TestNode(kTwoNodes, knobs));
    INFO(findings);
    CHECK(findings.find(expected) != std::string::npos);
  }
  CHECK(findings_of(TestNode(kTwoNodes)).empty());
  CHECK(findings_of(TestNode(kTwoNodes, {"NUM_SLOTS=8"})).empty());
  CHECK(
      findings_of(TestNode("pack:1 core:1 pu:2", {"NUM_SLOTS=2"})).starts_with("these 2 slots share 1 core"));
}

TEST_CASE("a slot type reads the same however it is spaced") {
  for (const char* text : {"cpus=2,memory=8G,1/4", "c=2 m=8192 25%", "CPUS = 2  RAM = 8 GB  1 / 4",
                           "25 %\n cpu = 2\r\n mem = 8GiB\n", "cpus=2 memory=8g, 25%,"}) {
    INFO(text);
    const Shares shares = test::must(parse_shares(text, {}));
    CHECK(shares.cpus == Share{Share::Kind::absolute, 2});
    CHECK(shares.memory == Share{Share::Kind::absolute, 8192});
    CHECK(shares.disk == Share{Share::Kind::fraction, 0.25});
  }
}

TEST_CASE("a constraint may hold spaces, commas and equals signs") {
  const Inventory inventory{.resources = {{.name = "GPUs"}}};
  const Shares shares =
      test::must(parse_shares(R"(gpus=1 : member(Name, {"a, b"}) && Rev == 2 cpus=3, memory=5)", inventory));
  CHECK(shares.constraints.at("GPUs") ==
        test::must(classad::parse_expr(R"(member(Name, {"a, b"}) && Rev == 2)")));
  CHECK(shares.cpus.value == 3);
  CHECK(shares.memory.value == 5);
}

TEST_CASE("a slot type that makes no sense is refused") {
  for (const char* text : {"cpus=", "cpus=-1", "cpus=many", "cpus=1/0", "memory=nan", "memory=1e300", "150%",
                           "4", "=", ":", "cpus=1:true", "cores=1", "memory=8Q", "cpus=-5%"}) {
    INFO(text);
    CHECK_FALSE(parse_shares(text, {}));
  }
}

}  // namespace startd::slots
