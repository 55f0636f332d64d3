// The shape of a machine from its threads' APIC ids, whose low bits number the threads of a core, the next
// the cores that share a cache, and the top the sockets.
#include <algorithm>
#include <bit>
#include <set>

#include "probes/cpu/cpuid.h"

namespace startd::probes {
namespace {

constexpr std::uint32_t kTopologyLeaf = 0xb;
constexpr std::uint32_t kAmdCacheLeaf = kExtendedLeaves + 0x1d;
constexpr std::uint32_t kAmdCoreLeaf = kExtendedLeaves + 0x1e;
constexpr std::uint32_t kMaxSubleaves = 8;

struct ApicId {
  std::int64_t id = 0;
  int core_shift = 0;
  int socket_shift = 0;
};

int bits_to_number(std::uint32_t count) {
  return count > 1 ? static_cast<int>(std::bit_width(count - 1)) : 0;
}

bool is_amd_design(const CpuidLeaves& leaves) {
  const std::uint32_t first_letters = leaves.get(0).ebx;
  return first_letters == 0x68747541 || first_letters == 0x6f677948;  // "Auth", "Hygo"
}

bool is_zen(const CpuidLeaves& leaves) { return bits(leaves.get(1).eax, 20, 27) + 0xf >= 0x17; }

ApicId apic_id_of(const CpuidLeaves& leaves) {
  const Registers threads = leaves.get(kTopologyLeaf, 0);
  const Registers cores = leaves.get(kTopologyLeaf, 1);
  if (threads.ebx != 0 && cores.ebx != 0) {
    return {threads.edx, static_cast<int>(bits(threads.eax, 0, 4)), static_cast<int>(bits(cores.eax, 0, 4))};
  }
  const std::uint32_t id = bits(leaves.get(1).ebx, 24, 31);
  if (is_amd_design(leaves)) {
    const std::uint32_t size = leaves.get(kExtendedLeaves + 8).ecx;
    const int stated_shift = static_cast<int>(bits(size, 12, 15));
    // Before Zen this field counts the cores of a module, which hwloc and we take as two cores.
    const int core_shift = is_zen(leaves) ? bits_to_number(bits(leaves.get(kAmdCoreLeaf).ebx, 8, 15) + 1) : 0;
    return {id, core_shift, stated_shift != 0 ? stated_shift : bits_to_number(bits(size, 0, 7) + 1)};
  }
  const int socket_shift = bits_to_number(bits(leaves.get(1).ebx, 16, 23));
  return {id, std::max(0, socket_shift - bits_to_number(bits(leaves.get(4).eax, 26, 31) + 1)), socket_shift};
}

// 0 for a fast core, 1 for an efficient one, 2 for one that also lacks an L3 cache.
int core_kind_of(const CpuidLeaves& leaves, const ThreadPlace& place) {
  const Registers amd = leaves.get(kExtendedLeaves + 0x26);
  const bool efficient = is_amd_design(leaves) ? bits(amd.eax, 30, 30) != 0 && bits(amd.ebx, 28, 31) != 0
                                               : bits(leaves.get(0x1a).eax, 24, 31) == 0x20;
  if (!efficient) return 0;
  return !place.caches.empty() && place.caches.back().level >= 3 ? 1 : 2;
}

}  // namespace

std::vector<ThreadPlace::CacheShare> caches_of_cpuid(const CpuidLeaves& leaves) {
  const bool amd = is_amd_design(leaves);
  const std::int64_t apic_id = apic_id_of(leaves).id;
  std::vector<ThreadPlace::CacheShare> caches;
  for (std::uint32_t subleaf = 0; subleaf < kMaxSubleaves; ++subleaf) {
    const Registers cache = leaves.get(amd ? kAmdCacheLeaf : 4, subleaf);
    const int level = static_cast<int>(bits(cache.eax, 5, 7));
    const bool holds_data = bits(cache.eax, 0, 4) == 1 || bits(cache.eax, 0, 4) == 3;
    if (!holds_data || (!caches.empty() && level <= caches.back().level)) continue;
    const std::int64_t bytes = std::int64_t{bits(cache.ebx, 22, 31) + 1} * (bits(cache.ebx, 12, 21) + 1) *
                               (bits(cache.ebx, 0, 11) + 1) * (bits(cache.ecx, 0, 23) + 1);
    const bool one_per_node = amd && level == 3 && !is_zen(leaves);
    const std::int64_t id = one_per_node ? bits(leaves.get(kAmdCoreLeaf).ecx, 0, 7)
                                         : apic_id >> bits_to_number(bits(cache.eax, 14, 25) + 1);
    caches.push_back({level, id, bytes});
  }
  const std::int64_t l3_bytes = std::int64_t{bits(leaves.get(kExtendedLeaves + 6).edx, 18, 31)} * 512 * 1024;
  if (amd && l3_bytes > 0 && (caches.empty() || caches.back().level < 3)) caches.push_back({3, 0, l3_bytes});
  return caches;
}

Topology topology_of_cpuid(const std::vector<CpuidLeaves>& threads) {
  std::vector<ThreadPlace> places;
  std::set<std::int64_t> seen;
  for (const CpuidLeaves& leaves : threads) {
    const ApicId apic = apic_id_of(leaves);
    if (!seen.insert(apic.id).second) continue;  // the dumper ran twice on one thread
    ThreadPlace place = {.cpu = static_cast<int>(places.size()),
                         .socket = apic.id >> apic.socket_shift,
                         .core = apic.id >> apic.core_shift,
                         .caches = caches_of_cpuid(leaves)};
    place.kind = core_kind_of(leaves, place);
    // Cores of different kinds share an L2 cache among different numbers of threads, so their ids can
    // collide.
    for (ThreadPlace::CacheShare& cache : place.caches)
      cache.id = cache.id * 4 + (cache.level < 3 ? place.kind : 0);
    places.push_back(std::move(place));
  }
  return topology_of_threads(std::move(places));
}

}  // namespace startd::probes
