#include <set>

#include "probes/base/text.h"
#include "probes/cpu/cpuid.h"
#include "probes/cpu/cpuinfo.h"
#include "probes/cpu/microarchitecture_table.h"
#include "tests/unit/support.h"

namespace startd::probes {
namespace {

using test::error_of;
using test::must;

constexpr std::string_view kLevel2 = "lm sse2 pni cx16 lahf_lm popcnt ssse3 sse4_1 sse4_2 ";
constexpr std::string_view kLevel3 = "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave ";
constexpr std::string_view kZen3Extras = "pclmulqdq rdrand adx rdseed aes sse4a sha_ni vaes vpclmulqdq";

CpuIdentity identify_model(std::string_view vendor, int family, int model, int stepping = 0) {
  return identify({.key = ModelKey{std::string(vendor), family, model, stepping}});
}

CpuIdentity identify_cpuinfo(std::string_view text) { return identify(must(parse_cpuinfo(text)).processor); }

CpuIdentity zen3_with(std::initializer_list<std::string_view> flags) {
  std::string text = "processor : 0\nvendor_id : AuthenticAMD\ncpu family : 25\nmodel : 1\nflags : ";
  for (const std::string_view some : flags) text += some;
  return identify_cpuinfo(text);
}

// One thread of a Skylake Xeon, in AIDA64's format.
std::string skylake_dump(std::uint32_t apic_id = 0, std::uint32_t leaf_1_ecx = 0x7ffefbff,
                         std::uint32_t states = 0x2ff) {
  return fmt::format(
      "CPU#000 AffMask: 0x0000000000000001\r\n"
      "CPUID 00000000: 00000016-756E6547-6C65746E-49656E69 [GenuineIntel]\r\n"
      "CPUID 00000001: 00050654-00400800-{1:08X}-BFEBFBFF\r\n"
      "CPUID 00000004: 7C004121-01C0003F-0000003F-00000000\r\n"
      "CPUID 00000004: 7C0FC163-0280003F-0000BFFF-00000004\r\n"
      "CPUID 00000007: 00000000-D39FFFFB-00000008-00000000 [SL 00]\r\n"
      "CPUID 0000000B: 00000001-00000002-00000100-{0:08X} [SL 00]\r\n"
      "CPUID 0000000B: 00000006-00000030-00000201-{0:08X} [SL 01]\r\n"
      "CPUID 0000000D: {2:08X}-00000A80-00000A88-00000000 [SL 00]\r\n"
      "CPUID 80000000: 80000008-00000000-00000000-00000000\r\n"
      "CPUID 80000001: 00000000-00000000-00000121-2C100000\r\n",
      apic_id, leaf_1_ecx, states);
}

CpuIdentity identify_dump(const std::string& text) {
  return identify(decode_cpuid(must(parse_cpuid_dump(text)).front()));
}

TEST_CASE("every row of the table is well formed and can be reached") {
  std::set<std::string_view> names;
  for (const Microarchitecture& row : kMicroarchitectures) names.insert(row.name);
  for (const Microarchitecture& row : kMicroarchitectures) {
    INFO(fmt::format("{} {} {}", row.vendor, row.families, row.models));
    for (const std::string& number : split(fmt::format("{} {}", row.families, row.models), " -/"))
      CHECK(parse_hex(number));
    for (const std::string& need : split(row.needs))
      CHECK((need[0] != '+' || names.contains(need.substr(1))));
    if (row.name.empty()) continue;
    CHECK(row.year >= 2000);
    const int family = static_cast<int>(*parse_hex(split(row.families)[0]));
    const int model = static_cast<int>(*parse_hex(split(row.models, " -/")[0]));
    bool reached = false;
    for (int stepping = 0; stepping < 16 && !reached; ++stepping) {
      const CpuIdentity cpu = identify_model(row.vendor, family, model, stepping);
      reached = cpu.microarchitecture == row.name && cpu.compiler_target.value_or("") == row.target;
    }
    CHECK(reached);
  }
}

TEST_CASE("steppings tell apart the processors that share a model number") {
  CHECK(identify_model(kIntel, 6, 0x55, 4).microarchitecture == "skylake_avx512");
  CHECK(identify_model(kIntel, 6, 0x55, 7).microarchitecture == "cascadelake");
  CHECK(identify_model(kIntel, 6, 0x55, 11).microarchitecture == "cooperlake");
  CHECK(identify_model("Shanghai", 7, 0x1b).microarchitecture == "wudaokou");
}

TEST_CASE("a model newer than the table ranks with its vendor's newest and gets no name") {
  const ModelKey newer[] = {{"GenuineIntel", 6, 0xfe}, {"GenuineIntel", 20, 1},
                            {"AuthenticAMD", 0x1b, 0}, {"HygonGenuine", 0x18, 0x30},
                            {"CentaurHauls", 7, 0x8b}, {"ARM", 0, 0xdff},
                            {"Ampere", 0, 0xac9},      {"IBM", 0, 12}};
  for (const ModelKey& key : newer) {
    INFO(key.vendor);
    const CpuIdentity cpu = identify({.key = key});
    CHECK_FALSE(cpu.microarchitecture);
    CHECK_FALSE(cpu.compiler_target);
    for (const Microarchitecture& row : kMicroarchitectures)
      CHECK((row.vendor != key.vendor || cpu.generation_year >= row.year));
  }
}

TEST_CASE("an old or foreign model that the table lacks gets no year") {
  CHECK_FALSE(identify_model(kIntel, 6, 8).generation_year);     // Pentium III
  CHECK_FALSE(identify_model(kIntel, 15, 107).generation_year);  // QEMU's invention
  CHECK_FALSE(identify_model("ARM", 0, 0xc09).generation_year);
  CHECK_FALSE(identify_model("NewcomerChip", 25, 1).generation_year);
}

TEST_CASE("a masked feature lowers the level and the compiler target, but not the name") {
  const CpuIdentity whole = zen3_with({kLevel2, kLevel3, kZen3Extras});
  CHECK(whole.compiler_target == "znver3");
  CHECK(whole.features.contains("avx2"));
  CHECK(zen3_with({kLevel2, kLevel3}).compiler_target == "x86-64-v3");
  const CpuIdentity masked =
      zen3_with({kLevel2, kZen3Extras, " avx512f avx512bw avx512cd avx512dq avx512vl"});
  CHECK(masked.x86_64_level == 2);
  CHECK(masked.compiler_target == "x86-64-v2");
  CHECK(masked.microarchitecture == "zen3");
  CHECK_FALSE(masked.features.contains("avx2"));
}

TEST_CASE("vector instructions count only if the system saves their registers") {
  const CpuIdentity whole = identify_dump(skylake_dump());
  CHECK(whole.x86_64_level == 4);
  CHECK(whole.compiler_target == "skylake-avx512");
  CHECK(whole.cache_kib == 33 * 1024);
  CHECK(identify_dump(skylake_dump(0, 0x7ffefbff, 0x7)).compiler_target == "x86-64-v3");
  const CpuIdentity without_osxsave = identify_dump(skylake_dump(0, 0x77fefbff));
  CHECK(without_osxsave.x86_64_level == 2);
  CHECK_FALSE(without_osxsave.features.contains("avx"));
}

TEST_CASE("a dump's APIC ids give the machine's shape") {
  std::string dump;
  for (const std::uint32_t id : {0, 2, 64, 66, 1, 3, 3}) dump += skylake_dump(id);
  const Topology topology = topology_of_cpuid(must(parse_cpuid_dump(dump)));
  CHECK(topology.cpus.size() == 6);
  CHECK(topology.cores.size() == 4);
  CHECK(topology.cores[0].threads == CpuSet{0, 4});
  CHECK(topology.sockets == std::vector<CpuSet>{{0, 1, 4, 5}, {2, 3}});
  CHECK(topology.l3_groups == topology.sockets);
}

TEST_CASE("a dump that is cut anywhere is refused") {
  const std::string dump = skylake_dump();
  for (std::size_t length = 0; length < dump.size() - 2; ++length)
    CHECK_FALSE(parse_cpuid_dump(dump.substr(0, length)));
  CHECK(error_of(parse_cpuid_dump("arm_midr=00000000410fd083\n")).starts_with("not a CPUID dump"));
}

TEST_CASE("of unlike Arm cores the newest names the machine, and only common features count") {
  const CpuIdentity cpu = identify_cpuinfo(
      "processor : 0\nFeatures : asimd crc32\nCPU implementer : 0x41\nCPU part : 0xd03\n\n"
      "processor : 1\nFeatures : asimd crc32 atomics\nCPU implementer : 0x41\nCPU part : 0xd08\n");
  CHECK(cpu.microarchitecture == "cortex_a72");
  CHECK(cpu.features == FeatureSet{"asimd", "crc32"});
  CHECK_FALSE(cpu.family);
  CHECK_FALSE(cpu.x86_64_level);
}

TEST_CASE("an Arm guest without SVE gets no target that uses it") {
  const CpuIdentity cpu =
      identify_cpuinfo("Features : asimd crc32 atomics\nCPU implementer : 0x41\nCPU part : 0xd4f\n");
  CHECK(cpu.microarchitecture == "neoverse_v2");
  CHECK(cpu.compiler_target == "generic");
}

TEST_CASE("a POWER partition is named after the mode it runs in") {
  const CpuIdentity cpu =
      identify_cpuinfo("cpu : POWER9 (architected), altivec supported\nrevision : 2.0 (pvr 0080 0200)");
  CHECK(cpu.compiler_target == "power9");
}

TEST_CASE("text that is no cpuinfo is refused") {
  CHECK(error_of(parse_cpuinfo("MemTotal: 5 kB\n")).starts_with("not a copy"));
  CHECK(error_of(parse_cpuinfo("processor : 0\ncpu : POWER9\nprocessor : 0\n")) ==
        "processor 0 is listed twice");
}

}  // namespace
}  // namespace startd::probes
