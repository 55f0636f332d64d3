// hwloc makes a kind of every clock speed, so a chip's favoured cores count as a kind of their own. Kinds
// that differ only a little in speed are joined here, which leaves one for each core design.
#include <algorithm>
#include <tuple>

#include "probes/base/text.h"
#include "probes/cpu/hwloc_session.h"

namespace startd::probes {
namespace {

constexpr double kSameDesignSpeedRatio = 0.9;

struct ReportedKind {
  CpuSet cpus;
  int rank = 0;  // higher is faster
  std::string core_type;
  std::uint64_t l2_bytes = 0;
  std::int64_t max_mhz = 0;
  std::int64_t capacity = 0;
};

std::uint64_t l2_bytes_of(hwloc_topology_t hwloc, int cpu) {
  hwloc_obj_t thread = hwloc_get_pu_obj_by_os_index(hwloc, cpu);
  hwloc_obj_t cache = thread ? hwloc_get_ancestor_obj_by_type(hwloc, HWLOC_OBJ_L2CACHE, thread) : nullptr;
  return cache ? cache->attr->cache.size : 0;
}

ReportedKind reported_kind(hwloc_topology_t hwloc, int index) {
  const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> cpus(hwloc_bitmap_alloc(),
                                                                           hwloc_bitmap_free);
  ReportedKind kind;
  unsigned info_count = 0;
  hwloc_info_s* infos = nullptr;
  if (hwloc_cpukinds_get_info(hwloc, index, cpus.get(), &kind.rank, &info_count, &infos, 0) != 0) return {};
  kind.cpus = to_cpu_set(cpus.get()) & to_cpu_set(hwloc_topology_get_topology_cpuset(hwloc));
  kind.l2_bytes = l2_bytes_of(hwloc, kind.cpus.first());
  for (unsigned i = 0; i < info_count; ++i) {
    const std::string_view name = infos[i].name;
    if (name == "CoreType") kind.core_type = infos[i].value;
    if (name == "FrequencyMaxMHz") kind.max_mhz = parse_integer(infos[i].value).value_or(0);
    if (name == "LinuxCapacity") kind.capacity = parse_integer(infos[i].value).value_or(0);
  }
  return kind;
}

bool similar_speeds(std::int64_t a, std::int64_t b) {
  return static_cast<double>(std::min(a, b)) >= kSameDesignSpeedRatio * static_cast<double>(std::max(a, b));
}

bool same_design(const ReportedKind& a, const ReportedKind& b) {
  const bool speed_is_known = a.max_mhz > 0 || a.capacity > 0;
  return speed_is_known && a.core_type == b.core_type && a.l2_bytes == b.l2_bytes &&
         similar_speeds(a.max_mhz, b.max_mhz) && similar_speeds(a.capacity, b.capacity);
}

}  // namespace

std::vector<CpuSet> core_kinds_of(hwloc_topology_t hwloc) {
  std::vector<ReportedKind> reported;
  for (int i = 0; i < hwloc_cpukinds_get_nr(hwloc, 0); ++i) {
    if (ReportedKind kind = reported_kind(hwloc, i); !kind.cpus.empty()) reported.push_back(std::move(kind));
  }
  std::sort(reported.begin(), reported.end(), [](const ReportedKind& a, const ReportedKind& b) {
    return std::tuple(a.rank, a.capacity, a.max_mhz, b.cpus.first()) >
           std::tuple(b.rank, b.capacity, b.max_mhz, a.cpus.first());
  });
  std::vector<CpuSet> kinds;
  for (std::size_t i = 0; i < reported.size(); ++i) {
    if (i == 0 || !same_design(reported[i - 1], reported[i])) kinds.emplace_back();
    kinds.back() |= reported[i].cpus;
  }
  return kinds;
}

}  // namespace startd::probes
