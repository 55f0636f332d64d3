#include "probes/cpu/hwloc_reading.h"

#include <unistd.h>

#include <algorithm>

#include "probes/base/files.h"
#include "probes/base/text.h"
#include "probes/cpu/child_trial.h"
#include "probes/cpu/hwloc_session.h"

namespace startd::probes {
namespace {

constexpr std::uint64_t kMaxObjectBytes = std::uint64_t{1} << 49;  // so that sums cannot overflow

std::int64_t bounded_bytes(std::uint64_t bytes) {
  return static_cast<std::int64_t>(std::min(bytes, kMaxObjectBytes));
}

// Adds the objects below `object` in hardware order. Those with no thread that we may use are skipped.
void add_objects(hwloc_obj_t object, Topology& topology) {
  const CpuSet cpus = to_cpu_set(object->cpuset);
  if (cpus.empty()) return;
  if (object->type == HWLOC_OBJ_PACKAGE) topology.sockets.push_back(cpus);
  if (object->type == HWLOC_OBJ_L3CACHE) topology.l3_groups.push_back(cpus);
  if (hwloc_obj_type_is_dcache(object->type)) {
    const auto& cache = object->attr->cache;
    topology.caches.push_back({static_cast<int>(cache.depth), cpus, bounded_bytes(cache.size)});
  }
  // A thread under no core is a core of its own.
  if ((object->type == HWLOC_OBJ_CORE || object->type == HWLOC_OBJ_PU) && !topology.cpus.intersects(cpus)) {
    topology.cores.push_back({cpus});
    topology.cpus |= cpus;
  }
  for (hwloc_obj_t child = object->first_child; child != nullptr; child = child->next_sibling) {
    add_objects(child, topology);
  }
}

std::vector<NumaNode> numa_nodes_of(hwloc_topology_t hwloc) {
  std::vector<NumaNode> nodes;
  for (hwloc_obj_t node = nullptr; (node = hwloc_get_next_obj_by_type(hwloc, HWLOC_OBJ_NUMANODE, node));) {
    NumaNode& added = nodes.emplace_back(NumaNode{static_cast<int>(node->os_index)});
    if (node->subtype != nullptr && std::string_view(node->subtype) == "GPUMemory") continue;
    added.cpus = to_cpu_set(node->cpuset);
    added.memory_bytes = bounded_bytes(node->attr->numanode.local_memory);
  }
  return nodes;
}

void assign_kinds(const std::vector<CpuSet>& kinds, Topology& topology) {
  for (Core& core : topology.cores) {
    while (core.kind + 1 < std::ssize(kinds) && !kinds[core.kind].intersects(core.threads)) ++core.kind;
  }
}

std::map<std::string, std::string> notes_of(hwloc_topology_t hwloc) {
  std::map<std::string, std::string> notes;
  for (hwloc_obj_t object = hwloc_get_obj_by_type(hwloc, HWLOC_OBJ_PU, 0); object; object = object->parent) {
    for (unsigned i = 0; i < object->infos_count; ++i)
      notes.emplace(object->infos[i].name, object->infos[i].value);
  }
  return notes;
}

Result<HwlocReading> reading_of(hwloc_topology_t hwloc) {
  Topology topology;
  add_objects(hwloc_get_root_obj(hwloc), topology);
  if (topology.cpus.empty()) return fail("has no CPU that may be used");
  if (topology.cpus.size() != hwloc_get_nbobjs_by_type(hwloc, HWLOC_OBJ_PU)) {
    return fail("its CPUs do not have distinct numbers below {}", CpuSet::kMaxCpus);
  }
  if (topology.sockets.empty()) topology.sockets.push_back(topology.cpus);
  topology.numa_nodes = numa_nodes_of(hwloc);
  for (const NumaNode& node : topology.numa_nodes) {
    if (node.id < 0 || node.id >= CpuSet::kMaxCpus)
      return fail("a NUMA node has no number below {}", CpuSet::kMaxCpus);
  }
  assign_kinds(core_kinds_of(hwloc), topology);
  // A damaged file can name threads in a group that the machine lacks.
  const CpuSet strays = to_cpu_set(hwloc_topology_get_complete_cpuset(hwloc)) - topology.cpus;
  return HwlocReading{without_cpus(std::move(topology), strays), gpus_of(hwloc), notes_of(hwloc)};
}

// The product of the levels' counts in "pack:2 [numa] core:8 pu:2(indexes=...)", found before hwloc builds
// them.
double synthetic_thread_count(std::string_view description) {
  std::string levels;
  int depth = 0;
  for (const char c : description) {
    if (c == '(' || c == '[') ++depth;
    levels += depth == 0 ? c : ' ';
    if (c == ')' || c == ']') --depth;
  }
  double threads = 1;
  for (const std::string& word : split(levels, ": \t\r\n")) threads *= parse_real(word).value_or(1);
  return threads;
}

Result<HwlocReading> synthetic_reading(const std::string& description) {
  if (synthetic_thread_count(description) > kMaxDescribedThreads) {
    return fail("describes more than {} threads", kMaxDescribedThreads);
  }
  const HwlocTopology hwloc = TRY(hwloc_from_synthetic(description));
  HwlocReading reading = TRY(reading_of(hwloc.get()));
  // hwloc makes up the sizes that a description does not give.
  if (description.find("memory=") == std::string::npos) {
    for (NumaNode& node : reading.topology.numa_nodes) node.memory_bytes = 0;
  }
  if (description.find("size=") == std::string::npos) {
    for (Cache& cache : reading.topology.caches) cache.bytes = 0;
  }
  reading.notes.clear();
  return reading;
}

Result<HwlocReading> reading_of_text(const std::string& text) {
  if (!text.starts_with('<')) return synthetic_reading(text);
  const HwlocTopology hwloc = TRY(hwloc_from_xml(text));
  if (hwloc_get_nbobjs_by_type(hwloc.get(), HWLOC_OBJ_PU) > kMaxDescribedThreads) {
    return fail("describes more than {} threads", kMaxDescribedThreads);
  }
  return reading_of(hwloc.get());
}

bool names_a_file(const std::string& description) {
  return access(description.c_str(), F_OK) == 0 || description.find('/') != std::string::npos ||
         ends_with_nocase(description, ".xml");
}

}  // namespace

Result<HwlocReading> read_host_with_hwloc() {
  const HwlocTopology hwloc = TRY(hwloc_from_host());
  return in_context("this machine", reading_of(hwloc.get()));
}

Result<HwlocReading> read_description_with_hwloc(const std::string& description) {
  std::string text = description;
  if (names_a_file(description)) text = TRY(read_file(description, kMaxDescriptionBytes));
  text = std::string(trim(without_byte_order_mark(text)));
  std::erase(text, '\r');
  const std::string context = fmt::format("topology \"{}\"", printable(description));
  // hwloc aborts on some malformed input.
  TRY(in_context(context, try_in_child("hwloc", [&]() -> Result<> {
                   TRY(reading_of_text(text));
                   return {};
                 })));
  return in_context(context, reading_of_text(text));
}

}  // namespace startd::probes
