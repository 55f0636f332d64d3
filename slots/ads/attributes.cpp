#include "slots/ads/attributes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "probes/base/version.h"
#include "slots/ads/requirements.h"
#include "slots/sizing/inventory.h"

namespace startd::slots {
namespace {

template <typename T>
void set_if_known(classad::Ad& ad, std::string_view name, const std::optional<T>& value) {
  if (value) ad.set(name, *value);
}

void set_if_known(classad::Ad& ad, std::string_view name, const std::string& value) {
  if (!value.empty()) ad.set(name, value);
}

void add_processor(classad::Ad& ad, const probes::CpuIdentity& cpu) {
  set_if_known(ad, "CpuVendor", cpu.vendor);
  set_if_known(ad, "CpuModelName", cpu.model_name);
  set_if_known(ad, "CpuFamily", cpu.family);
  set_if_known(ad, "CpuModelNumber", cpu.model);
  set_if_known(ad, "CpuStepping", cpu.stepping);
  set_if_known(ad, "CpuCacheSize", cpu.cache_kib);
  set_if_known(ad, "CpuMicroarchitecture", cpu.microarchitecture);
  set_if_known(ad, "CpuCompilerTarget", cpu.compiler_target);
  set_if_known(ad, "CpuGenerationYear", cpu.generation_year);
  if (cpu.x86_64_level) ad.set("Microarch", fmt::format("x86_64-v{}", *cpu.x86_64_level));
  for (const std::string& feature : cpu.features) ad.set("has_" + as_attribute_name(feature), true);
}

void add_shape(classad::Ad& ad, const probes::Machine& machine) {
  const probes::Topology& topology = machine.topology;
  ad.set("DetectedCpus", topology.cpus.size());
  ad.set("DetectedHardwareThreads", topology.cpus.size());
  ad.set("DetectedPhysicalCpus", topology.cores.size());
  ad.set("DetectedSockets", topology.sockets.size());
  ad.set("DetectedNumaNodes", topology.numa_nodes.size());
  ad.set("DetectedL3Groups", topology.l3_groups.size());
  ad.set("DetectedCpuKinds", topology.kind_count);
  ad.set("HasHyperthreading", topology.cpus.size() > std::ssize(topology.cores));
  ad.set("DetectedMemory", machine.memory_bytes / kMiB);
}

void add_system(classad::Ad& ad, const probes::Machine& machine, const config::PlatformSettings& platform) {
  set_if_known(ad, "Arch", platform.arch);
  set_if_known(ad, "OpSys", platform.opsys);
  set_if_known(ad, "OpSysLegacy", platform.opsys_legacy);
  set_if_known(ad, "OpSysName", platform.opsys_name);
  set_if_known(ad, "OpSysShortName", platform.opsys_short_name);
  set_if_known(ad, "OpSysLongName", platform.opsys_long_name);
  set_if_known(ad, "OpSysAndVer", platform.opsys_and_version);
  set_if_known(ad, "OpSysMajorVer", platform.opsys_major_version);
  set_if_known(ad, "OpSysVer", platform.opsys_version);
  set_if_known(ad, "UtsnameSysname", machine.utsname.sysname);
  set_if_known(ad, "UtsnameNodename", machine.utsname.nodename);
  set_if_known(ad, "UtsnameRelease", machine.utsname.release);
  set_if_known(ad, "UtsnameVersion", machine.utsname.version);
  if (!machine.described) set_if_known(ad, "UtsnameMachine", machine.utsname.machine);
  ad.set("CondorVersion", condor_version());
  ad.set("CondorPlatform",
         fmt::format("$CondorPlatform: {}-{}_{} $", platform.arch.empty() ? "UNKNOWN" : platform.arch,
                     machine.os.name, machine.os.major_version));
  ad.set("AgentVersion", version());
}

void add_abilities(classad::Ad& ad, const Abilities& abilities) {
  std::vector<std::string> names = {"HasFileTransfer", "HasReconnect", "HasPerFileEncryption",
                                    "HasTransferInputRemaps", "HasJobTransferPlugins"};
  for (const std::string& name : names) ad.set(name, true);
  if (!abilities.transfer_methods.empty()) {
    ad.set(names.emplace_back("HasFileTransferPluginMethods"), abilities.transfer_methods);
  }
  ad.set("StarterAbilityList", join(names, ","));
  set_if_known(ad, "CpuEnforcement", abilities.cpu_enforcement);
  ad.set(kSupportsJobAttribute, true);
  ad.update(abilities.of_features);
}

classad::Expr integer_if_whole(double amount) {
  return amount == std::floor(amount) ? classad::Expr(static_cast<std::int64_t>(amount))
                                      : classad::Expr(amount);
}

std::int64_t rounded_down(double amount) { return static_cast<std::int64_t>(amount + kAmountTolerance); }

void add_totals(classad::Ad& ad, const Layout& layout) {
  ad.set("TotalCpus", static_cast<double>(layout.total.cpus));
  ad.set("TotalMemory", layout.total.memory_mib);
  ad.set("TotalDisk", layout.total.disk_kib);
  ad.set("TotalVirtualMemory", layout.total.swap_kib);
  std::string names = "Cpus Memory Disk Swap";
  for (const CustomResource& resource : layout.inventory.resources) {
    names += " " + resource.name;
    ad.set("Detected" + resource.name, integer_if_whole(resource.quantity));
    std::vector<std::string> offline;
    for (const Device& device : resource.devices) {
      if (!device.fault.empty()) offline.push_back(device.id);
    }
    ad.set("Total" + resource.name,
           integer_if_whole(resource.quantity - static_cast<double>(offline.size())));
    for (const Device& device : resource.offline) offline.push_back(device.id);
    set_if_known(ad, "Offline" + resource.name, join(offline, ","));
    set_if_known(ad, resource.name + "OfflineReason", join(resource.faults(), "; "));
  }
  ad.set("MachineResources", names);
  ad.update(layout.inventory.attributes);
}

void add_idle_state(classad::Ad& ad) {
  ad.set("State", "Unclaimed");
  ad.set("Activity", "Idle");
  ad.set("CurrentRank", 0.0);
  ad.set("NumPids", 0);
  ad.set("RetirementTimeRemaining", 0);
  ad.set("TimeToLive", std::numeric_limits<std::int32_t>::max());
  ad.set("AcceptedWhileDraining", false);
}

// <Resource>_<property> for what all the devices have in common, and <Resource>_<id> for each of them.
void add_device_properties(classad::Ad& ad, const CustomResource& resource,
                           const std::vector<std::string>& ids) {
  std::vector<const Device*> devices;
  for (const std::string& id : ids) {
    if (const Device* device = resource.find(id)) devices.push_back(device);
  }
  if (devices.empty()) return;
  for (const classad::Attribute& property : devices.front()->properties) {
    const bool is_common = std::ranges::all_of(devices, [&](const Device* device) {
      const classad::Expr* value = device->properties.find(property.name);
      return value != nullptr && *value == property.expr;
    });
    if (is_common && property.name != "Id") ad.set(resource.name + "_" + property.name, property.expr);
  }
  for (const Device* device : devices) {
    ad.set(resource.name + "_" + as_attribute_name(device->id), classad::Expr(device->properties));
  }
}

// What condor_submit's countMatches(RequireGPUs, AvailableGPUs) walks through.
classad::Expr available_devices(const CustomResource& resource, std::vector<std::string> ids) {
  std::vector<classad::Expr> references;
  references.reserve(ids.size());
  for (const std::vector<Device>* devices : {&resource.devices, &resource.offline}) {
    for (const Device& device : *devices) {
      if (!remove_one(ids, device.id)) continue;
      references.push_back(
          classad::Expr::attribute({.name = resource.name + "_" + as_attribute_name(device.id)}));
    }
  }
  return classad::Expr(std::move(references));
}

}  // namespace

classad::Ad hardware_attributes(const probes::Machine& machine) {
  classad::Ad ad;
  add_processor(ad, machine.cpu);
  add_shape(ad, machine);
  return ad;
}

classad::Ad machine_attributes(const probes::Machine& machine, const config::Settings& settings,
                               const Layout& layout, const Abilities& abilities) {
  classad::Ad ad = abilities.of_plugins;
  ad.set("MyType", "Machine");
  ad.set("TargetType", "Job");
  ad.set("Machine", settings.pool.full_hostname);
  set_if_known(ad, "UidDomain", settings.jobs.uid_domain);
  set_if_known(ad, "FileSystemDomain", settings.jobs.filesystem_domain);
  ad.set("IsLocalStartd", false);
  // What $$(CondorScratchDir) in a submit file expands to, until the sandbox is known.
  ad.set("CondorScratchDir", "#CoNdOrScRaTcHdIr#");
  add_processor(ad, machine.cpu);
  add_shape(ad, machine);
  add_system(ad, machine, settings.platform);
  add_abilities(ad, abilities);
  add_totals(ad, layout);
  add_idle_state(ad);
  return ad;
}

classad::Ad configured_attributes(const config::SlotSettings& settings, const Inventory& inventory) {
  std::vector<classad::Attribute> listed;
  listed.reserve(settings.attributes.size());
  for (const config::NamedExpr& attribute : settings.attributes)
    listed.push_back({attribute.name, attribute.expr});
  classad::Ad ad(std::move(listed));
  ad.set("Start", settings.policy.start);
  ad.set("Rank", settings.policy.rank);
  ad.set("CpuBusy", settings.policy.cpu_busy);
  ad.set("MaxJobRetirementTime", settings.policy.max_job_retirement_time);
  ad.set("MachineMaxVacateTime", settings.policy.machine_max_vacate_time);
  ad.set("SlotWeight", settings.weight);
  ad.set("WithinResourceLimits", settings.within_resource_limits
                                     ? *settings.within_resource_limits
                                     : resource_limits_expression(inventory, settings.consumption_policy));
  if (settings.consumption_policy) {
    for (const auto& [resource, expr] : settings.consumption) ad.set("Consumption" + resource, expr);
  }
  return ad;
}

void add_resource_attributes(classad::Ad& ad, const Inventory& inventory, const Holdings& total,
                             const Holdings& available) {
  ad.set("Cpus", available.resources.cpus);
  ad.set("Memory", available.resources.memory_mib);
  ad.set("Disk", available.resources.disk_kib);
  ad.set("VirtualMemory", available.resources.swap_kib);
  ad.set("TotalSlotCpus", total.resources.cpus);
  ad.set("TotalSlotMemory", total.resources.memory_mib);
  ad.set("TotalSlotDisk", static_cast<double>(total.resources.disk_kib));
  for (const CustomResource& resource : inventory.resources) {
    ad.set(resource.name, rounded_down(available.resources.amount_of(resource.name)));
    ad.set("TotalSlot" + resource.name, rounded_down(total.resources.amount_of(resource.name)));
    if (!resource.is_named()) continue;
    const std::vector<std::string>& assigned = ids_of(total.devices, resource.name);
    set_if_known(ad, "Assigned" + resource.name, join(assigned, ","));
    add_device_properties(ad, resource, assigned);
    ad.set("Available" + resource.name,
           available_devices(resource, ids_of(available.devices, resource.name)));
  }
}

}  // namespace startd::slots
