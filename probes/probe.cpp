#include "probes/probe.h"

#include <unistd.h>

#include "probes/base/files.h"
#include "probes/base/text.h"
#include "probes/cpu/cpuid.h"
#include "probes/cpu/cpuinfo.h"
#include "probes/cpu/hwloc_reading.h"
#include "probes/host/allowance.h"
#include "probes/host/enclosure.h"
#include "probes/host/host.h"

namespace startd::probes {
namespace {

// On x86 the first thread speaks for all, and each further one costs the kernel time. Other processors need
// them all.
std::string read_host_cpuinfo() {
#ifdef __x86_64__
  constexpr std::size_t kEnoughForOneThread = 8192;
  const auto file = open_at(AT_FDCWD, "/proc/cpuinfo", O_RDONLY);
  std::string text;
  std::string piece(kEnoughForOneThread, '\0');
  while (file && text.find("\n\n") == std::string::npos) {
    const ssize_t count = read(file->get(), piece.data(), piece.size());
    if (count <= 0) break;
    text.append(piece, 0, count);
  }
  return text.substr(0, text.find("\n\n"));
#else
  return read_file("/proc/cpuinfo").value_or("");
#endif
}

// The kernel's list lacks what it has switched off, and CPUID lacks what an emulator hides. A job has what
// both show.
std::optional<CpuIdentity> identify_host_cpu() {
  Result<Cpuinfo> cpuinfo = parse_cpuinfo(read_host_cpuinfo());
  if (!cpuinfo) return std::nullopt;
  Processor& processor = cpuinfo->processor;
  if (const auto leaves = read_host_cpuid(); leaves && processor.features) {
    const FeatureSet executable = *decode_cpuid(*leaves).features;
    std::erase_if(*processor.features, [&](const std::string& name) { return !executable.contains(name); });
  }
  return identify(processor);
}

// Reads the weakest source first, so that each of the others replaces what it knows better.
Result<Machine> probe_described(const MachineSource& source) {
  Machine machine = probe_system();
  machine.described = true;
  std::optional<Processor> processor;
  if (source.cpuinfo) {
    const std::string text = TRY(read_file(*source.cpuinfo, kMaxDescriptionBytes));
    Cpuinfo cpuinfo = TRY(in_context(*source.cpuinfo, parse_cpuinfo(without_byte_order_mark(text))));
    processor = std::move(cpuinfo.processor);
    machine.topology = std::move(cpuinfo.topology);
  }
  if (source.cpuid) {
    const std::string text = TRY(read_file(*source.cpuid, kMaxDescriptionBytes));
    const auto threads = TRY(in_context(*source.cpuid, parse_cpuid_dump(without_byte_order_mark(text))));
    processor = decode_cpuid(threads.front());
    machine.topology = topology_of_cpuid(threads);
  }
  if (source.topology) {
    HwlocReading reading = TRY(read_description_with_hwloc(*source.topology));
    if (!processor) processor = processor_of_notes(reading.notes);
    machine.topology = std::move(reading.topology);
    machine.gpus = std::move(reading.gpus);
  }
  machine.cpu = identify(*processor);
  if (!processor->machine.empty()) machine.utsname.machine = processor->machine;
  machine.arch = condor_arch(machine.utsname.machine);
  std::int64_t memory_bytes = 0;
  for (const NumaNode& node : machine.topology.numa_nodes) memory_bytes += node.memory_bytes;
  if (memory_bytes > 0) machine.memory_bytes = memory_bytes;
  return machine;
}

}  // namespace

Machine probe_system() {
  const MemorySizes memory = read_memory_sizes();
  Machine machine = {.memory_bytes = memory.ram_bytes,
                     .swap_bytes = memory.swap_bytes,
                     .os = read_operating_system(),
                     .utsname = read_utsname()};
  machine.arch = condor_arch(machine.utsname.machine);
  machine.host = host_names(machine.utsname.nodename, read_interface_addresses());
  return machine;
}

Result<Machine> probe_hardware(Machine system) {
  (void)enclosing_batch_system();  // while hwloc is at work, the environment is hidden
  HwlocReading reading = TRY(read_host_with_hwloc());
  std::optional<CpuIdentity> cpu = identify_host_cpu();
  system.cpu = cpu ? *std::move(cpu) : identify(processor_of_notes(reading.notes));
  system.topology = std::move(reading.topology);
  apply_allowance(read_own_allowance(), system);
  if (system.topology.cpus.empty()) return fail("none of the CPUs that the agent may use is online");
  return system;
}

Result<Machine> probe_machine(const MachineSource& source) {
  const bool is_described = source.topology || source.cpuid || source.cpuinfo;
  return is_described ? probe_described(source) : probe_hardware(probe_system());
}

Result<Topology> load_topology(const std::string& description) {
  return TRY(read_description_with_hwloc(description)).topology;
}

}  // namespace startd::probes
