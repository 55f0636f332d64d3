#include "probes/host/host.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "probes/base/text.h"
#include "probes/cpu/benchmark.h"
#include "probes/gpu/kernel_files.h"
#include "probes/host/allowance.h"
#include "probes/host/readings.h"
#include "probes/probe.h"
#include "tests/unit/support.h"

namespace startd::probes {
namespace {

using test::must;
using test::TempDir;

Machine allowed_part(const TempDir& root) {
  Machine machine = {.topology = must(load_topology("pack:2 [numa(memory=8GiB)] core:2 pu:2")),
                     .memory_bytes = 16 * kGiB,
                     .swap_bytes = 4 * kGiB};
  apply_allowance(read_allowance(root.path()), machine);
  return machine;
}

void set_last_input(const std::string& path, std::time_t time) {
  const std::array<timespec, 2> times = {{{time, 0}, {time, 0}}};
  REQUIRE(utimensat(AT_FDCWD, path.c_str(), times.data(), 0) == 0);
}

TEST_CASE("without any of the kernel's files nothing is limited") {
  const Machine machine = allowed_part(TempDir());
  CHECK(machine.topology.cpus.size() == 8);
  CHECK(machine.memory_bytes == 16 * kGiB);
  CHECK_FALSE(machine.cpu_quota);
}

TEST_CASE("the tightest limit of a v2 cgroup and its ancestors holds") {
  const TempDir root;
  root.write("proc/self/mountinfo",
             "30 23 0:26 / /my\\040groups rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  root.write("proc/self/cgroup", "0::/batch/job:1\n");
  root.write("my groups/batch/cpu.max", "250000 100000\n");
  root.write("my groups/batch/memory.max", "max\n");
  root.write("my groups/batch/memory.swap.max", "0\n");
  root.write("my groups/batch/job:1/cpu.max", "max 100000\n");
  root.write("my groups/batch/job:1/memory.max", "1073741824\n");
  const Machine machine = allowed_part(root);
  CHECK(machine.cpu_quota == 2.5);
  CHECK(machine.memory_bytes == kGiB);
  CHECK(machine.swap_bytes == 0);
}

TEST_CASE("a container sees its v1 cgroups at the top of their mounts") {
  const TempDir root;
  root.write("proc/self/mountinfo",
             "1 0 0:1 /docker/a /cg/cpuset ro - cgroup cgroup rw,cpuset\n"
             "2 0 0:2 /docker/a /cg/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
             "3 0 0:3 /docker/a /cg/memory ro - cgroup cgroup rw,memory\n");
  root.write("proc/self/cgroup", "3:cpuset:/docker/a\n2:cpu,cpuacct:/docker/a\n1:memory:/docker/a\n");
  root.write("cg/cpu/cpu.cfs_quota_us", "50000\n");
  root.write("cg/cpu/cpu.cfs_period_us", "100000\n");
  root.write("cg/memory/memory.limit_in_bytes", "9223372036854771712\n");
  root.write("cg/memory/memory.stat", "cache 0\nhierarchical_memory_limit 2147483648\n");
  root.write("cg/memory/memory.memsw.limit_in_bytes", "3221225472\n");
  const Machine machine = allowed_part(root);
  CHECK(machine.cpu_quota == 0.5);
  CHECK(machine.memory_bytes == 2 * kGiB);
  CHECK(machine.swap_bytes == kGiB);
}

TEST_CASE("affinity, isolation and memory nodes cut the machine down") {
  const TempDir root;
  root.write("proc/self/status", "Cpus_allowed:\t0f\nCpus_allowed_list:\t0-3,100\nMems_allowed_list:\t0\n");
  root.write("sys/devices/system/cpu/isolated", "2-3\n");
  const Machine machine = allowed_part(root);
  CHECK(machine.topology.cpus == CpuSet{0, 1});
  CHECK(machine.topology.sockets.size() == 1);
  CHECK(machine.topology.numa_nodes.size() == 1);
  CHECK(machine.memory_bytes == 8 * kGiB);

  root.write("proc/self/status", "Cpus_allowed_list:\t3\n");
  CHECK(allowed_part(root).topology.cpus == CpuSet{3});
}

TEST_CASE("distributions get HTCondor's names and versions") {
  struct Case {
    const char* file;
    const char* text;
    const char* and_version;
    int version;
  };
  const Case cases[] = {
      {"etc/issue", "Debian GNU/Linux 13 \\n \\l\n\n", "Debian13", 1300},
      {"etc/issue", "Ubuntu 24.04.1 LTS \\n \\l\n", "Ubuntu24", 2404},
      {"etc/redhat-release", "AlmaLinux release 9.4 (Seafoam Ocelot)\n", "AlmaLinux9", 904},
      {"etc/redhat-release", "Red Hat Enterprise Linux release 8.10 (Ootpa)\n", "RedHat8", 810},
      {"etc/system-release", "Amazon Linux release 2023.5.20240805\n", "AmazonLinux2023", 202305},
      {"etc/os-release", "NAME=x\nPRETTY_NAME=\"openSUSE Leap 15.6\"\n", "openSUSE15", 1506},
      {"etc/os-release", "PRETTY_NAME=\"Arch Linux\"\n", "LINUX0", 0}};
  for (const Case& each : cases) {
    const TempDir root;
    root.write("etc/issue", "\\S\nKernel \\r on an \\m\n");
    root.write(each.file, each.text);
    const OperatingSystem os = read_operating_system(root.path());
    CHECK(os.and_version == each.and_version);
    CHECK(os.version == each.version);
    CHECK(os.long_name.find('\\') == std::string::npos);
  }
}

TEST_CASE("the full name comes from /etc/hosts and the address that reaches furthest wins") {
  const TempDir root;
  root.write(
      "etc/hosts",
      "127.0.0.1 localhost.localdomain n1\n10.0.0.9 n10.example.org n10\n10.0.0.1 n1.example.org n1\n");
  const HostNames names =
      host_names("n1", {"127.0.0.1", "169.254.1.1", "10.0.0.1", "192.0.2.7", "fe80::1", "::1"}, root.path());
  CHECK(names.full_name == "n1.example.org");
  CHECK(names.ip_address == "192.0.2.7");
  CHECK(names.ipv6_address == "::1");
  CHECK(host_names("a.b", {"127.0.0.1", "2001:db8::1"}, root.path()).ip_address == "2001:db8::1");
  CHECK(host_names("a.b", {}, root.path()).short_name == "a");
}

TEST_CASE("a terminal resets only the keyboard's idle time; the console resets both") {
  const TempDir root;
  root.write("proc/uptime", "5000.25 100.0\n");
  IdleWatch watch({"console"}, root.path());
  CHECK(watch.read(10000).keyboard == 5000);

  set_last_input(root.write("dev/pts/3", ""), 9990);
  set_last_input(root.write("dev/console", ""), 9000);
  set_last_input(root.write("dev/tty", ""), 10000);
  root.write("sys/bus/serio/devices/serio0", "");
  root.write("proc/interrupts", "  1:  5  7  IO-APIC 1-edge i8042\n  9:  1  0  IO-APIC 9 acpi\n");
  CHECK(watch.read(10000).keyboard == 10);
  CHECK(watch.read(10000).console == 1000);

  root.write("proc/interrupts", "  1:  5  8  IO-APIC 1-edge i8042\n");
  CHECK(watch.read(10005).console == 0);
  CHECK(watch.read(10008).keyboard == 3);
}

TEST_CASE("a USB, Bluetooth or I2C keyboard or mouse counts as the console, and no other device does") {
  const TempDir root;
  root.write("proc/uptime", "5000.25 100.0\n");
  const auto plug = [&](std::string_view interface, std::string_view driver, const char* kind,
                        const char* protocol) {
    const std::string device =
        fmt::format("sys/bus/usb/devices/{}", interface.substr(0, interface.find(':')));
    root.write(fmt::format("sys/bus/usb/drivers/{}/{}", driver, interface), "");
    root.write(fmt::format("{}/{}/bInterfaceClass", device, interface), kind);
    root.write(fmt::format("{}/{}/bInterfaceProtocol", device, interface), protocol);
    root.write(device + "/urbnum", "10\n");
  };
  IdleWatch watch({}, root.path());
  std::time_t now = 10000;
  const auto is_input = [&](const std::string& file, const std::string& text) {
    CHECK(watch.read(now += 100).console > 0);
    root.write(file, text);
    return watch.read(++now).console == 0;
  };
  const auto is_input_at = [&](std::string_view device) {
    return is_input(fmt::format("sys/bus/usb/devices/{}/urbnum", device), std::to_string(now));
  };
  watch.read(now);
  plug("1-1:1.0", "usbhid", "03\n", "01\n");
  plug("1-2.4:1.0", "usbhid", "03\n", "02\n");
  plug("1-3:1.0", "usbhid", "03\n", "00\n");  // a power supply
  plug("1-4:1.0", "usbhid", "03\n", "01\n");  // a key that types passwords, and is a smart card
  plug("1-4:1.1", "usbfs", "0b\n", "00\n");
  plug("1-5:1.0", "btusb", "e0\n", "01\n");
  CHECK(is_input_at("1-1"));
  CHECK(is_input_at("1-2.4"));
  for (const char* other : {"1-3", "1-4", "1-5"}) CHECK_FALSE(is_input_at(other));
  root.write("sys/bus/hid/devices/0005:046D:B023.0004", "");
  CHECK(is_input_at("1-5"));

  root.write("sys/bus/i2c/drivers/i2c_hid_acpi/i2c-ELAN0501:00", "");
  root.write("proc/interrupts", " 51:  5  7  amd_gpio 9 ELAN0501:00\n");
  CHECK(is_input("proc/interrupts", " 51:  5  9  amd_gpio 9 ELAN0501:00\n"));
  watch.set_console_devices({"console"});
  CHECK(watch.read(now + 3).console == 3);
}

TEST_CASE("a folder that does not exist yet has the disk of its nearest parent") {
  const TempDir root;
  CHECK(must(read_disk_space(root.path() + "/not/yet/")).total_bytes ==
        must(read_disk_space(root.path())).total_bytes);
  CHECK(must(read_disk_space("relative/path")).total_bytes > 0);
}

TEST_CASE("the load and the benchmark give figures") {
  CHECK(must(read_load_average()) >= 0);
  const Benchmark benchmark = run_benchmark();
  CHECK(benchmark.kflops > 0);
  CHECK(benchmark.mips > 0);
}

TEST_CASE("a GPU's CPUs come from its PCI device") {
  const TempDir root;
  root.write("sys/bus/pci/devices/0000:3b:00.0/local_cpulist", "0-1,8\n");
  CHECK(cpus_near_device("0000:3B:00.0", root.path()) == CpuSet{0, 1, 8});
  CHECK(cpus_near_device("0000:AF:00.0", root.path()).empty());
}

}  // namespace
}  // namespace startd::probes
