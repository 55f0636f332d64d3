// The answers of x86's CPUID instruction, from a dump or from this host, and what they mean. Private to the
// probes.
//
// We decode the registers ourselves: libcpuid guesses code names, misses AVX-512 on AMD and miscounts cores.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "probes/base/result.h"
#include "probes/cpu/processor.h"

namespace startd::probes {

inline constexpr std::uint32_t kExtendedLeaves = 0x80000000;

struct Registers {
  std::uint32_t eax = 0;
  std::uint32_t ebx = 0;
  std::uint32_t ecx = 0;
  std::uint32_t edx = 0;
};

// The answers of one hardware thread.
class CpuidLeaves {
 public:
  void set(std::uint32_t leaf, std::uint32_t subleaf, Registers registers) {
    leaves_[{leaf, subleaf}] = registers;
  }
  bool recorded(std::uint32_t leaf, std::uint32_t subleaf = 0) const {
    return leaves_.contains({leaf, subleaf});
  }
  // Whether the processor says that it has this leaf.
  bool supports(std::uint32_t leaf) const;
  // Zeros for a leaf that is unsupported or was not recorded.
  Registers get(std::uint32_t leaf, std::uint32_t subleaf = 0) const;

 private:
  std::map<std::pair<std::uint32_t, std::uint32_t>, Registers> leaves_;
};

// Bits `low` to `high`, both included.
constexpr std::uint32_t bits(std::uint32_t value, int low, int high) {
  return static_cast<std::uint32_t>((value >> low) & ((std::uint64_t{2} << (high - low)) - 1));
}

// Each thread of a dump in libcpuid's format or AIDA64's; at least one.
Result<std::vector<CpuidLeaves>> parse_cpuid_dump(std::string_view text);

// The leaves that list this host's features. Nothing on other processors, or in a build without libcpuid.
std::optional<CpuidLeaves> read_host_cpuid();

Processor decode_cpuid(const CpuidLeaves& leaves);
Topology topology_of_cpuid(const std::vector<CpuidLeaves>& threads);

// The data and unified caches of one thread, lowest level first.
std::vector<ThreadPlace::CacheShare> caches_of_cpuid(const CpuidLeaves& leaves);

// Whether a feature is worth a has_... attribute.
bool is_published_x86_feature(std::string_view name);

}  // namespace startd::probes
