#include <csignal>

#include "probes/base/text.h"
#include "probes/cpu/child_trial.h"
#include "probes/probe.h"
#include "tests/unit/support.h"

namespace startd::probes {
namespace {

using test::error_of;
using test::must;

// A machine of four one-thread cores, with more XML inside it and after it.
Machine machine_of_xml(std::string_view inside, std::string_view after = "") {
  const auto sets = [](int cpus) {
    return fmt::format(R"(cpuset="{0:#x}" complete_cpuset="{0:#x}" nodeset="0x3" complete_nodeset="0x3")",
                       cpus);
  };
  std::string threads;
  for (int cpu = 0; cpu < 4; ++cpu)
    threads += fmt::format(R"(<object type="PU" os_index="{}" {}/>)", cpu, sets(1 << cpu));
  const test::TempDir folder;
  const std::string xml = fmt::format(
      "<?xml version=\"1.0\"?>\r\n<topology version=\"2.0\">\r\n"
      R"(<object type="Machine" os_index="0" {}>)"
      R"(<object type="NUMANode" os_index="0" local_memory="1073741824" cpuset="0xf" complete_cpuset="0xf" )"
      R"(nodeset="0x1" complete_nodeset="0x1"/>{}{}</object>{}</topology>)",
      sets(0xf), inside, threads, after);
  return must(probe_machine({.topology = folder.write("machine.xml", xml)}));
}

std::string kind_xml(int cpus, int mhz) {
  return fmt::format(R"(<cpukind cpuset="{:#x}"><info name="FrequencyMaxMHz" value="{}"/></cpukind>)", cpus,
                     mhz);
}

TEST_CASE("a synthetic description has a shape but no identity") {
  const Machine machine = must(probe_machine({.topology = "pack:2 l3:2 core:2 pu:2"}));
  CHECK(machine.described);
  CHECK(machine.topology.cores.size() == 8);
  CHECK(machine.topology.l3_groups[1] == CpuSet{4, 5, 6, 7});
  CHECK_FALSE(machine.cpu.vendor);
  CHECK(machine.cpu.features.empty());
  CHECK_FALSE(machine.cpu_quota);
  CHECK(must(load_topology("pu:3")).cores.size() == 3);
}

TEST_CASE("favoured cores are no kind of their own, but slow ones are") {
  const Topology topology =
      machine_of_xml("", kind_xml(0x8, 5200) + kind_xml(0x4, 5000) + kind_xml(0x3, 3900)).topology;
  CHECK(topology.kind_count == 2);
  CHECK(topology.cores[0].kind == 1);
  CHECK(topology.cores[2].kind == 0);
  const Topology slow = without_cpus(topology, {2, 3});
  CHECK(slow.kind_count == 1);
  CHECK(slow.cores[0].kind == 0);
}

TEST_CASE("a GPU's memory is not RAM") {
  const Machine machine = machine_of_xml(
      R"(<object type="NUMANode" subtype="GPUMemory" os_index="1" local_memory="17179869184" cpuset="0xf" )"
      R"(complete_cpuset="0xf" nodeset="0x2" complete_nodeset="0x2"/>)");
  CHECK(machine.topology.numa_nodes.size() == 2);
  CHECK(machine.memory_bytes == kGiB);
}

TEST_CASE("AMD's GPUs count once, however many of hwloc's back ends list them") {
  const std::string_view card =
      R"(<object type="PCIDev" pci_busid="0000:{}:00.0" pci_type="0380 [1002:740f] [1002:0c34] 02">)"
      R"(<object type="OSDev" name="rsmi{}" osdev_type="1"><info name="RSMIVRAMSize" value="67108864"/></object>)"
      R"(<object type="OSDev" name="opencl0d{}" osdev_type="5"><info name="OpenCLDeviceType" value="GPU"/>)"
      R"(<info name="GPUVendor" value="Advanced Micro Devices, Inc."/></object></object>)";
  const Machine machine = machine_of_xml(fmt::format(fmt::runtime(card), "c1", 0, 0) +
                                         fmt::format(fmt::runtime(card), "c2", 1, 1));
  REQUIRE(machine.gpus.size() == 2);
  CHECK((machine.gpus[1].id == "GPU1" && machine.gpus[1].is_amd && machine.gpus[1].memory_mib == 65536));
}

TEST_CASE("without_cpus drops the groups that become empty and keeps the memory") {
  const Topology topology =
      without_cpus(must(load_topology("pack:2 numa:1 l3:1 core:2 pu:2")), {0, 4, 5, 6, 7});
  CHECK(topology.cpus == CpuSet{1, 2, 3});
  CHECK(topology.cores[0].threads == CpuSet{1});
  CHECK(topology.sockets.size() == 1);
  CHECK(topology.l3_groups.size() == 1);
  CHECK(topology.numa_nodes.at(1).cpus.empty());
}

TEST_CASE("a description past the limits is refused") {
  CHECK(error_of(load_topology("pack:1000 core:1000 pu:1000")).ends_with("more than 8192 threads"));
  CHECK(error_of(load_topology("pu:2(indexes=0,70000)")).ends_with("numbers below 65536"));
}

TEST_CASE("a trial in a child reports a failure and survives a crash") {
  CHECK(try_in_child("it", [] { return Result<>(); }));
  CHECK(error_of(try_in_child("it", [] { return Result<>(fail("no")); })) == "no");
  const auto die = [] {
    std::raise(SIGKILL);
    return Result<>();
  };
  CHECK(error_of(try_in_child("it", die)) == "too damaged or too large for it to load");
}

}  // namespace
}  // namespace startd::probes
