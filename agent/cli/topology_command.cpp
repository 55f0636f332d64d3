// `agent topology`: the machine and its running jobs, as a picture or as JSON.
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <memory>

#include "agent/cli/command.h"
#include "agent/cli/cpu_map.h"
#include "agent/cli/slot_summary.h"
#include "agent/cli/svg_file.h"
#include "agent/cli/text_table.h"
#include "agent/daemon/control/control_client.h"
#include "agent/local/running_jobs.h"
#include "agent/node/node.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::cli {
namespace {

using TopologyJson = nlohmann::ordered_json;

struct TopologyOptions {
  bool json = false;
  std::optional<std::string> svg;
};

// The GPUs as jobs know them, which the configuration may name differently from the probe.
std::vector<probes::Gpu> offered_gpus(const node::Node& node) {
  const slots::CustomResource* resource = node.layout->inventory.find(slots::kGpus);
  if (resource == nullptr || resource->devices.empty()) return node.machine.gpus;
  std::vector<probes::Gpu> gpus;
  for (const slots::Device& device : resource->devices) {
    if (!device.fault.empty() || std::ranges::count(gpus, device.id, &probes::Gpu::id) > 0) continue;
    gpus.push_back({.id = device.id,
                    .near_cpus = device.near,
                    .name = device.properties.string("DeviceName"),
                    .pci_bus_id = device.properties.string("DevicePciBusId"),
                    .memory_mib = device.properties.integer("GlobalMemoryMb")});
  }
  return gpus;
}

Result<std::vector<MapJob>> jobs_on(const node::Node& node) {
  std::vector<MapJob> jobs;
  if (node.machine.described) return jobs;
  const config::Folder& run = node.settings.daemon.run;
  const auto running = TRY(local::running_jobs(run.is_set ? std::optional(run.path) : std::nullopt));
  if (std::optional<Channel> server = daemon::connect_to_daemon(node.settings)) {
    for (const SlotSummary& slot : summarize_slots(TRY(daemon::ask_status(*server, false)).slots)) {
      if (slot.use.assigned.empty()) continue;
      const std::string what = slot.job.empty()      ? "idle claim"
                               : slot.job == "local" ? slot.command
                                                     : "job " + slot.job;
      jobs.push_back(
          {slot.name, fmt::format("{}: {}", before_at(slot.owner), what), slot.use.assigned, slot.gpus});
    }
  }
  for (const local::RunningJob& job : running)
    jobs.push_back({job.name, join(job.command, " "), job.cpus, job.gpus});
  return jobs;
}

template <typename T>
void put_if_known(TopologyJson& object, const char* key, const std::optional<T>& value) {
  if (value) object[key] = *value;
}

template <typename T, typename Convert>
TopologyJson json_array_of(const std::vector<T>& items, Convert convert) {
  TopologyJson array = TopologyJson::array();
  for (const T& item : items) array.push_back(convert(item));
  return array;
}

TopologyJson processor_json(const probes::Machine& machine) {
  const probes::CpuIdentity& cpu = machine.cpu;
  TopologyJson object = {{"arch", machine.arch}};
  put_if_known(object, "vendor", cpu.vendor);
  put_if_known(object, "model_name", cpu.model_name);
  put_if_known(object, "microarchitecture", cpu.microarchitecture);
  put_if_known(object, "x86_64_level", cpu.x86_64_level);
  return object;
}

TopologyJson gpu_json(const probes::Gpu& gpu) {
  TopologyJson object = {{"id", gpu.id}, {"near_cpus", gpu.near_cpus.to_string()}};
  put_if_known(object, "name", gpu.name);
  put_if_known(object, "pci_bus_id", gpu.pci_bus_id);
  put_if_known(object, "memory_mib", gpu.memory_mib);
  return object;
}

std::string topology_json(const CpuMap& map) {
  const probes::Topology& topology = map.machine.topology;
  const auto list = [](const CpuSet& cpus) { return cpus.to_string(); };
  CpuSet free = topology.cpus - map.reserved;
  for (const MapJob& job : map.jobs) free -= job.cpus;
  TopologyJson object = {{"processor", processor_json(map.machine)},
                         {"cpus", list(topology.cpus)},
                         {"free_cpus", list(free)},
                         {"reserved_cpus", list(map.reserved)},
                         {"memory_bytes", map.machine.memory_bytes}};
  put_if_known(object, "cpu_quota", map.machine.cpu_quota);
  object["sockets"] = json_array_of(topology.sockets, list);
  object["numa_nodes"] = json_array_of(topology.numa_nodes, [&](const probes::NumaNode& node) {
    TopologyJson item = {{"id", node.id}, {"cpus", list(node.cpus)}};
    if (node.memory_bytes > 0) item["memory_bytes"] = node.memory_bytes;
    return item;
  });
  object["l3_groups"] = json_array_of(topology.l3_groups, list);
  object["cores"] = json_array_of(topology.cores, [&](const probes::Core& core) {
    return TopologyJson{{"cpus", list(core.threads)}, {"kind", core.kind}};
  });
  object["gpus"] = json_array_of(map.machine.gpus, gpu_json);
  object["jobs"] = json_array_of(map.jobs, [&](const MapJob& job) {
    return TopologyJson{
        {"name", job.name}, {"label", job.label}, {"cpus", list(job.cpus)}, {"gpus", job.gpus}};
  });
  return object.dump(2, ' ', true, TopologyJson::error_handler_t::replace) + "\n";
}

Result<int> show_topology(const TopologyOptions& options, const node::NodeSource& source) {
  if (options.json && options.svg == "-")
    return usage_error(fail("--json and --svg - would both write to standard output"));
  node::Node node = TRY(node::load_node(source));
  node.machine.gpus = offered_gpus(node);
  const CpuMap map = {node.machine, TRY(jobs_on(node)),
                      node.machine.topology.cpus - node.layout->topology.cpus};
  if (options.svg) TRY(write_svg(*options.svg, draw_svg(map)));
  if (options.json) {
    TRY(write_all(STDOUT_FILENO, topology_json(map)));
  } else if (!options.svg) {
    TRY(write_all(STDOUT_FILENO, draw_text(map, standard_output_style())));
  }
  return kExitSuccess;
}

}  // namespace

Command topology_command() {
  const auto options = std::make_shared<TopologyOptions>();
  return {.name = "topology",
          .summary = "Draw the machine and who holds which CPU",
          .examples =
              "  agent topology\n"
              "  agent topology --svg machine.svg\n"
              "  agent topology --topology 'pack:2 l3:4 core:8 pu:2'\n",
          .arguments = {{"--json", &options->json, "Print JSON instead of a picture"},
                        {"--svg", &options->svg, "Write an SVG picture to this file; - is standard output",
                         "FILE"}},
          .accepts_other_machine = true,
          .run = [options](const node::NodeSource& source) { return show_topology(*options, source); }};
}

}  // namespace startd::cli
