#include "agent/cli/cpu_map.h"

#include <algorithm>

#include "probes/base/text.h"

namespace startd::cli {

std::string processor_summary(const probes::Machine& machine) {
  const probes::CpuIdentity& cpu = machine.cpu;
  std::vector<std::string> details;
  if (cpu.microarchitecture) details.push_back(*cpu.microarchitecture);
  if (cpu.x86_64_level) details.push_back(fmt::format("x86-64-v{}", *cpu.x86_64_level));
  const std::string name = cpu.model_name.value_or(cpu.vendor.value_or("Unknown processor"));
  return details.empty() ? name : fmt::format("{} ({})", name, join(details, ", "));
}

std::vector<std::string> size_summary(const probes::Machine& machine) {
  const probes::Topology& topology = machine.topology;
  std::vector<std::string> parts = {count_of(std::ssize(topology.sockets), "socket"),
                                    count_of(std::ssize(topology.numa_nodes), "NUMA node")};
  if (!topology.l3_groups.empty()) parts.push_back(count_of(std::ssize(topology.l3_groups), "L3 group"));
  parts.push_back(count_of(std::ssize(topology.cores), "core"));
  if (topology.kind_count > 1) parts.back() += fmt::format(" of {} kinds", topology.kind_count);
  parts.push_back(count_of(topology.cpus.size(), "thread"));
  if (machine.cpu_quota) parts.push_back(fmt::format("a quota of {:.3g} CPUs", *machine.cpu_quota));
  const bool memory_is_known =
      !machine.described || std::any_of(topology.numa_nodes.begin(), topology.numa_nodes.end(),
                                        [](const probes::NumaNode& node) { return node.memory_bytes > 0; });
  if (memory_is_known) parts.push_back(format_size(machine.memory_bytes));
  if (!machine.gpus.empty()) parts.push_back(count_of(std::ssize(machine.gpus), "GPU"));
  return parts;
}

std::string gpu_summary(const probes::Gpu& gpu) {
  std::string text = gpu.id;
  if (gpu.name) text += " " + *gpu.name;
  if (gpu.memory_mib) text += ", " + format_size(*gpu.memory_mib * kMiB);
  return text;
}

std::string kind_name(int kind) {
  constexpr std::string_view kNames[] = {"performance", "efficient", "low-power"};
  return kind < std::ssize(kNames) ? std::string(kNames[kind]) : fmt::format("kind {}", kind);
}

char job_symbol(std::size_t position) {
  constexpr std::string_view kSymbols = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
  return kSymbols[position % kSymbols.size()];
}

std::vector<std::size_t> holders_of(const CpuMap& map, int cpu) {
  std::vector<std::size_t> holders;
  for (std::size_t i = 0; i < map.jobs.size(); ++i) {
    if (map.jobs[i].cpus.contains(cpu)) holders.push_back(i);
  }
  return holders;
}

std::vector<std::size_t> holders_of(const CpuMap& map, const probes::Gpu& gpu) {
  std::vector<std::size_t> holders;
  for (std::size_t i = 0; i < map.jobs.size(); ++i) {
    const std::vector<std::string>& held = map.jobs[i].gpus;
    if (std::find(held.begin(), held.end(), gpu.id) != held.end()) holders.push_back(i);
  }
  return holders;
}

int columns_of(std::string_view text) {
  int columns = 0;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte & 0xc0) != 0x80) columns += byte >= 0xe1 ? 2 : 1;  // from here on a character may be a wide one
  }
  return columns;
}

std::string fit_text(std::string_view text, int columns) {
  constexpr std::string_view kEllipsis = "...";
  std::string safe = printable(text);
  int used = 0;
  std::size_t cut = 0;
  for (std::size_t i = 0; i < safe.size(); ++i) {
    const int width = columns_of({&safe[i], 1});
    if (width == 0) continue;
    if (used + std::ssize(kEllipsis) <= columns) cut = i;
    used += width;
    if (used > columns) return safe.substr(0, cut).append(kEllipsis.substr(0, std::max(columns, 0)));
  }
  return safe;
}

}  // namespace startd::cli
