#include "probes/cpu/cpuid.h"

#ifdef STARTD_HAVE_LIBCPUID
#include <libcpuid/libcpuid.h>
#endif

#include <algorithm>
#include <array>

#include "probes/cpu/microarchitecture_table.h"

namespace startd::probes {
namespace {

// The register state that the system must save before a feature can be used, as bits of XCR0.
constexpr std::uint32_t kAvxState = 0x6;
constexpr std::uint32_t kAvx512State = kAvxState | 0xe0;
constexpr std::uint32_t kAmxState = 0x60000;

struct FeatureWord {
  std::uint32_t leaf;
  std::uint32_t subleaf;
  std::uint32_t Registers::*word;
};
constexpr FeatureWord k1Ecx = {1, 0, &Registers::ecx};
constexpr FeatureWord k1Edx = {1, 0, &Registers::edx};
constexpr FeatureWord k7Ebx = {7, 0, &Registers::ebx};
constexpr FeatureWord k7Ecx = {7, 0, &Registers::ecx};
constexpr FeatureWord k7Edx = {7, 0, &Registers::edx};
constexpr FeatureWord k7Sub1Eax = {7, 1, &Registers::eax};
constexpr FeatureWord kExtendedEcx = {kExtendedLeaves + 1, 0, &Registers::ecx};
constexpr FeatureWord kExtendedEdx = {kExtendedLeaves + 1, 0, &Registers::edx};

struct FeatureBit {
  std::string_view name;
  FeatureWord where;
  int bit;
  std::uint32_t state = 0;
  bool published = true;  // the others only decide the level and the compiler target
};

constexpr FeatureBit kFeatureBits[] = {
    {"sse2", k1Edx, 26, 0, false},
    {"pni", k1Ecx, 0, 0, false},
    {"cx16", k1Ecx, 13, 0, false},
    {"xsave", k1Ecx, 26, 0, false},
    {"lahf_lm", kExtendedEcx, 0, 0, false},
    {"tbm", kExtendedEcx, 21, 0, false},
    {"lm", kExtendedEdx, 29, 0, false},
    {"3dnow", kExtendedEdx, 31, 0, false},
    {"pclmulqdq", k1Ecx, 1},
    {"ssse3", k1Ecx, 9},
    {"fma", k1Ecx, 12, kAvxState},
    {"sse4_1", k1Ecx, 19},
    {"sse4_2", k1Ecx, 20},
    {"movbe", k1Ecx, 22},
    {"popcnt", k1Ecx, 23},
    {"aes", k1Ecx, 25},
    {"avx", k1Ecx, 28, kAvxState},
    {"f16c", k1Ecx, 29, kAvxState},
    {"rdrand", k1Ecx, 30},
    {"bmi1", k7Ebx, 3},
    {"avx2", k7Ebx, 5, kAvxState},
    {"bmi2", k7Ebx, 8},
    {"avx512f", k7Ebx, 16, kAvx512State},
    {"avx512dq", k7Ebx, 17, kAvx512State},
    {"rdseed", k7Ebx, 18},
    {"adx", k7Ebx, 19},
    {"avx512ifma", k7Ebx, 21, kAvx512State},
    {"avx512cd", k7Ebx, 28, kAvx512State},
    {"sha_ni", k7Ebx, 29},
    {"avx512bw", k7Ebx, 30, kAvx512State},
    {"avx512vl", k7Ebx, 31, kAvx512State},
    {"avx512vbmi", k7Ecx, 1, kAvx512State},
    {"avx512_vbmi2", k7Ecx, 6, kAvx512State},
    {"gfni", k7Ecx, 8},
    {"vaes", k7Ecx, 9, kAvxState},
    {"vpclmulqdq", k7Ecx, 10, kAvxState},
    {"avx512_vnni", k7Ecx, 11, kAvx512State},
    {"avx512_bitalg", k7Ecx, 12, kAvx512State},
    {"avx512_vpopcntdq", k7Ecx, 14, kAvx512State},
    {"avx512_vp2intersect", k7Edx, 8, kAvx512State},
    {"amx_bf16", k7Edx, 22, kAmxState},
    {"avx512_fp16", k7Edx, 23, kAvx512State},
    {"amx_tile", k7Edx, 24, kAmxState},
    {"amx_int8", k7Edx, 25, kAmxState},
    {"avx_vnni", k7Sub1Eax, 4, kAvxState},
    {"avx512_bf16", k7Sub1Eax, 5, kAvx512State},
    {"abm", kExtendedEcx, 5},
    {"sse4a", kExtendedEcx, 6},
    {"xop", kExtendedEcx, 11, kAvxState},
    {"fma4", kExtendedEcx, 16, kAvxState},
};

// A hypervisor or system may switch off AVX or AVX-512 and leave the bits of their extensions set.
std::uint32_t usable_register_state(const CpuidLeaves& leaves) {
  const bool system_saves_state = bits(leaves.get(1).ecx, 27, 27) != 0;
  if (!system_saves_state) return 0;
  std::uint32_t state = leaves.get(0xd).eax != 0 ? leaves.get(0xd).eax : ~0U;
  if (bits(leaves.get(1).ecx, 28, 28) == 0) state &= ~kAvxState;
  if (bits(leaves.get(7).ebx, 16, 16) == 0) state &= ~(kAvx512State & ~kAvxState);
  return state;
}

void decode_features(const CpuidLeaves& leaves, Processor& processor) {
  const std::uint32_t state = usable_register_state(leaves);
  processor.features.emplace();
  for (const FeatureBit& feature : kFeatureBits) {
    if ((feature.state & state) != feature.state) continue;
    const auto [leaf, subleaf, word] = feature.where;
    if (bits(leaves.get(leaf, subleaf).*word, feature.bit, feature.bit) != 0) {
      processor.features->emplace(feature.name);
    } else if (subleaf > 0 && leaves.get(leaf).eax >= subleaf && !leaves.recorded(leaf, subleaf)) {
      processor.unrecorded.emplace(feature.name);  // libcpuid's format has no subleaves of leaf 7
    }
  }
}

std::string register_text(std::initializer_list<std::uint32_t> words) {
  std::string text;
  for (const std::uint32_t word : words) {
    for (int low = 0; low < 32; low += 8) text += static_cast<char>(bits(word, low, low + 7));
  }
  return text;
}

std::optional<std::string> brand_of(const CpuidLeaves& leaves) {
  std::string brand;
  for (std::uint32_t leaf = kExtendedLeaves + 2; leaf <= kExtendedLeaves + 4; ++leaf) {
    const Registers part = leaves.get(leaf);
    brand += register_text({part.eax, part.ebx, part.ecx, part.edx});
  }
  return tidy_name(brand);
}

// As Linux prints it: the L2 cache for AMD's designs, the last level for the others.
std::optional<int> cache_kib_of(const CpuidLeaves& leaves, std::string_view vendor) {
  const auto caches = caches_of_cpuid(leaves);
  const bool by_level_2 = caches.empty() || vendor == kAmd || vendor == kHygon;
  const std::int64_t kib =
      by_level_2 ? bits(leaves.get(kExtendedLeaves + 6).ecx, 16, 31) : caches.back().bytes / 1024;
  return kib > 0 && std::in_range<int>(kib) ? std::optional(static_cast<int>(kib)) : std::nullopt;
}

}  // namespace

bool CpuidLeaves::supports(std::uint32_t leaf) const {
  const auto first = leaves_.find({leaf & kExtendedLeaves, 0});
  return first != leaves_.end() && leaf <= first->second.eax;
}

Registers CpuidLeaves::get(std::uint32_t leaf, std::uint32_t subleaf) const {
  const auto found = leaves_.find({leaf, subleaf});
  return found != leaves_.end() && supports(leaf) ? found->second : Registers{};
}

std::optional<CpuidLeaves> read_host_cpuid() {
#if defined(STARTD_HAVE_LIBCPUID) && defined(__x86_64__)
  // Not cpuid_get_raw_data(): it asks for over a hundred leaves, and in a virtual machine each one traps.
  constexpr std::pair<std::uint32_t, std::uint32_t> kFeatureLeaves[] = {
      {0, 0}, {1, 0}, {7, 0}, {7, 1}, {0xd, 0}, {kExtendedLeaves, 0}, {kExtendedLeaves + 1, 0}};
  CpuidLeaves leaves;
  for (const auto& [leaf, subleaf] : kFeatureLeaves) {
    std::array<std::uint32_t, 4> words = {leaf, 0, subleaf, 0};
    cpu_exec_cpuid_ext(words.data());
    leaves.set(leaf, subleaf, {words[0], words[1], words[2], words[3]});
  }
  return leaves;
#else
  return std::nullopt;
#endif
}

Processor decode_cpuid(const CpuidLeaves& leaves) {
  Processor processor;
  CpuIdentity& cpu = processor.stated;
  const Registers maker = leaves.get(0);
  cpu.vendor = tidy_name(register_text({maker.ebx, maker.edx, maker.ecx}));
  cpu.model_name = brand_of(leaves);
  const std::uint32_t signature = leaves.get(1).eax;
  const std::uint32_t family = bits(signature, 8, 11);
  cpu.family = family == 0xf ? family + bits(signature, 20, 27) : family;
  cpu.model = bits(signature, 4, 7) + (family >= 6 ? bits(signature, 16, 19) << 4 : 0);
  cpu.stepping = bits(signature, 0, 3);
  cpu.cache_kib = cache_kib_of(leaves, cpu.vendor.value_or(""));
  processor.key = {cpu.vendor.value_or(""), *cpu.family, *cpu.model, *cpu.stepping};
  decode_features(leaves, processor);
  processor.machine = processor.features->contains("lm") ? "x86_64" : "i686";
  return processor;
}

bool is_published_x86_feature(std::string_view name) {
  return std::any_of(std::begin(kFeatureBits), std::end(kFeatureBits),
                     [&](const FeatureBit& feature) { return feature.published && feature.name == name; });
}

}  // namespace startd::probes
