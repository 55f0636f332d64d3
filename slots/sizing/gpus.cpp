#include "slots/sizing/gpus.h"

#include <algorithm>
#include <set>

#include "probes/gpu/gpu_ids.h"
#include "probes/gpu/survey.h"
#include "slots/settings/gpu_options.h"
#include "slots/sizing/inventory.h"

namespace startd::slots {
namespace {

using config::GpuOptions;
using probes::Gpu;

// From Kepler on.
int cores_per_unit(double capability) {
  if (capability < 5) return 192;
  return capability == 6 || (capability >= 7 && capability <= 8) ? 64 : 128;
}

classad::Ad gpu_properties(const Gpu& gpu, const GpuOptions& options) {
  classad::Ad ad;
  const auto set = [&](std::string_view name, const auto& value) {
    if (value) ad.set(name, *value);
  };
  set("DeviceUuid", gpu.uuid);
  set("DeviceName", gpu.name);
  set("DevicePciBusId", gpu.pci_bus_id);
  set("Capability", gpu.capability);
  set("GlobalMemoryMb", gpu.memory_mib);
  set("ECCEnabled", gpu.ecc_enabled);
  set("DriverVersion", gpu.driver_version);
  set("MaxSupportedVersion", gpu.max_supported_version);
  set("NvidiaDriver", gpu.nvidia_driver);
  set("WarpSize", gpu.warp_size);
  set("Rocm", gpu.rocm);
  set("AmdDriverVersion", gpu.amd_driver);
  if (options.divides_memory && gpu.memory_mib) {
    ad.set("DeviceMemoryMb", *gpu.memory_mib);
    ad.set("GlobalMemoryMb", *gpu.memory_mib / options.copies);
  }
  if (options.has_extra) {
    set("ClockMhz", gpu.clock_mhz);
    set("ComputeUnits", gpu.compute_units);
    if (gpu.capability && !gpu.is_amd) ad.set("CoresPerCU", cores_per_unit(*gpu.capability));
  }
  if (options.has_dynamic) {
    for (const auto& [name, value] : gpu.readings) ad.set(name, value);
  }
  return ad;
}

std::string gpu_prefix(const Gpu& gpu, const GpuOptions& options) {
  return !options.prefix.empty() ? options.prefix : gpu.is_amd ? "GPU" : "CUDA";
}

std::string gpu_id(const Gpu& gpu, const GpuOptions& options) {
  if (gpu.is_instance()) return gpu.id;
  if (!gpu.uuid || options.naming == GpuOptions::Naming::index)
    return fmt::format("{}{}", gpu_prefix(gpu, options), gpu.ordinal);
  return options.naming == GpuOptions::Naming::uuid ? "GPU-" + *gpu.uuid : gpu.id;
}

// Without -hip, AMD's count only where NVIDIA has none.
bool is_wanted(const Gpu& gpu, const GpuOptions& options, bool has_nvidia) {
  const bool of_vendor = gpu.is_amd ? options.wants_hip || (!options.wants_cuda && !has_nvidia)
                                    : options.wants_cuda || !options.wants_hip;
  const auto names_it = [&](const std::string& item) { return probes::is_named_by(gpu, item); };
  return gpu.is_ours && of_vendor &&
         (options.devices.empty() || std::ranges::any_of(options.devices, names_it));
}

// As -not-nested has them: CUDACapability if all agree, else CUDA0Capability and so on.
void add_flat_properties(classad::Ad& ad, const std::vector<Device>& devices, const std::string& prefix) {
  for (const Device& device : devices) {
    for (const classad::Attribute& property : device.properties) {
      const bool is_common = std::ranges::all_of(devices, [&](const Device& other) {
        return other.properties.contains(property.name) &&
               *other.properties.find(property.name) == property.expr;
      });
      ad.set(as_attribute_name(is_common ? prefix : device.id) + property.name, property.expr);
    }
  }
}

CustomResource* gpu_resource(Inventory& inventory) {
  const auto found = std::ranges::find_if(inventory.resources, [](const CustomResource& resource) {
    return equals_nocase(resource.name, kGpus);
  });
  return found == inventory.resources.end() ? nullptr : &*found;
}

void pass_faults_to_devices(Inventory& inventory) {
  CustomResource* resource = gpu_resource(inventory);
  if (resource == nullptr) return;
  for (Device& device : resource->devices) {
    if (device.gpu) device.fault = inventory.gpus[*device.gpu].fault;
  }
}

// What a job's cuda_version is compared with.
void add_cuda_version(Inventory& inventory) {
  constexpr std::string_view kName = "CUDAMaxSupportedVersion";
  for (const Device& device : gpu_resource(inventory)->devices) {
    std::optional<std::int64_t> version = device.properties.integer("MaxSupportedVersion");
    if (!version && device.gpu) version = inventory.gpus[*device.gpu].max_supported_version;
    if (version && !inventory.attributes.contains(kName)) inventory.attributes.set(kName, *version);
  }
}

template <typename Predicate>
std::optional<std::size_t> sole_gpu(const std::vector<Gpu>& gpus, Predicate fits) {
  if (std::ranges::count_if(gpus, fits) != 1) return std::nullopt;
  return std::ranges::find_if(gpus, fits) - gpus.begin();
}

// By the surest sign that it has.
std::optional<std::size_t> recognise_gpu(const Device& device, const std::vector<Gpu>& gpus) {
  const std::string uuid = probes::bare_uuid(device.properties.string("DeviceUuid").value_or(""));
  const std::string address = device.properties.string("DevicePciBusId").value_or("");
  const bool is_uuid = device.id.starts_with("GPU-") || device.id.starts_with("MIG-");
  auto found = sole_gpu(gpus, [&](const Gpu& gpu) { return gpu.uuid && equals_nocase(*gpu.uuid, uuid); });
  if (!found && is_uuid)
    found = sole_gpu(gpus, [&](const Gpu& gpu) { return probes::is_named_by(gpu, device.id); });
  if (!found)
    found = sole_gpu(
        gpus, [&](const Gpu& gpu) { return gpu.pci_bus_id && equals_nocase(*gpu.pci_bus_id, address); });
  // OpenCL counts in an order of its own.
  if (found || is_uuid || device.id.starts_with("OCL")) return found;
  const bool is_amd = device.properties.contains("Rocm") ||
                      (!device.id.starts_with("CUDA") && std::ranges::all_of(gpus, &Gpu::is_amd));
  return sole_gpu(
      gpus, [&](const Gpu& gpu) { return gpu.is_amd == is_amd && probes::is_named_by(gpu, device.id); });
}

}  // namespace

Result<> add_detected_gpus(Inventory& inventory, const config::MachineResource& knobs) {
  const GpuOptions options = GpuOptions::parse(knobs.discovery_options);
  const std::vector<Gpu>& gpus = inventory.gpus;
  const bool has_nvidia =
      std::ranges::any_of(gpus, [](const Gpu& gpu) { return gpu.is_ours && !gpu.is_amd; });
  std::vector<Device> once;
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    const Gpu& gpu = gpus[i];
    if (is_wanted(gpu, options, has_nvidia))
      once.push_back({gpu_id(gpu, options), gpu_properties(gpu, options), gpu.near_cpus, gpu.fault, i});
  }
  if (once.empty()) return add_named_resource(inventory, knobs, {});
  if (std::cmp_greater(options.copies, kMaxDevices / once.size()))
    return fail("{} copies of {} are more than the limit of {} devices", options.copies,
                count_of(std::ssize(once), "GPU"), kMaxDevices);
  std::vector<Device> devices;
  std::vector<std::string> ids;
  for (std::size_t i = 0; i < once.size() * options.copies; ++i)
    ids.push_back(devices.emplace_back(once[options.is_packed ? i / options.copies : i % once.size()]).id);
  inventory.attributes.set("Detected" + knobs.name, join(ids, ", "));
  if (!options.is_nested)
    add_flat_properties(inventory.attributes, once, gpu_prefix(gpus[*once[0].gpu], options));
  TRY(add_named_resource(inventory, knobs, std::move(devices)));
  add_cuda_version(inventory);
  return {};
}

void recognise_gpus(Inventory& inventory) {
  CustomResource* resource = gpu_resource(inventory);
  for (std::vector<Device>* devices : {&resource->devices, &resource->offline}) {
    for (Device& device : *devices) {
      device.gpu = recognise_gpu(device, inventory.gpus);
      if (!device.gpu) continue;
      device.near = inventory.gpus[*device.gpu].near_cpus;
      device.fault = inventory.gpus[*device.gpu].fault;
    }
  }
  add_cuda_version(inventory);
}

void update_gpu_faults(Inventory& inventory, const std::vector<Gpu>& now, const std::string& problem) {
  for (Gpu& gpu : inventory.gpus) {
    if (gpu.handle.empty()) continue;
    // One that has failed may no longer tell its UUID, nor list its instances.
    auto same = std::ranges::find(now, gpu.handle, &Gpu::handle);
    if (same == now.end()) {
      same = std::ranges::find_if(now, [&](const Gpu& other) {
        return !other.fault.empty() &&
               (other.pci_bus_id ? other.pci_bus_id == gpu.pci_bus_id : other.handle.empty());
      });
    }
    gpu.fault = same != now.end() ? same->fault : problem.empty() ? "the driver no longer lists it" : problem;
  }
  pass_faults_to_devices(inventory);
}

bool excuse_busy_gpus(Inventory& inventory, const DeviceIds& held) {
  bool is_any_excused = false;
  for (const Gpu* busy : gpus_behind(inventory, held)) {
    // The instances of a GPU have its ordinal, and are tried as one.
    for (Gpu& gpu : inventory.gpus) {
      if (busy->is_amd || gpu.ordinal != busy->ordinal || gpu.fault != probes::kNoMemoryForCuda) continue;
      gpu.fault.clear();
      is_any_excused = true;
    }
  }
  if (is_any_excused) pass_faults_to_devices(inventory);
  return is_any_excused;
}

void rename_held_gpus(const Inventory& inventory, DeviceIds& held) {
  const auto ids = held.find(kGpus);
  const CustomResource* resource = ids == held.end() ? nullptr : inventory.find(kGpus);
  if (resource == nullptr) return;
  for (std::string& id : ids->second) {
    const auto gpu = resource->find(id) == nullptr ? recognise_gpu({.id = id}, inventory.gpus) : std::nullopt;
    if (!gpu) continue;
    const auto device = std::ranges::find(resource->devices, gpu, &Device::gpu);
    if (device != resource->devices.end()) id = device->id;
  }
}

std::vector<const Gpu*> gpus_behind(const Inventory& inventory, const DeviceIds& assigned) {
  std::vector<const Gpu*> gpus;
  const CustomResource* resource = inventory.gpus.empty() ? nullptr : inventory.find(kGpus);
  if (resource == nullptr) return gpus;
  for (const std::string& id : ids_of(assigned, kGpus)) {
    const Device* device = resource->find(id);
    if (device == nullptr || !device->gpu) return {};
    if (const Gpu* gpu = &inventory.gpus[*device->gpu]; std::ranges::count(gpus, gpu) == 0)
      gpus.push_back(gpu);
  }
  return gpus;
}

std::vector<std::string> gpu_handles(const Inventory& inventory, const DeviceIds& assigned) {
  std::vector<std::string> handles;
  for (const Gpu* gpu : gpus_behind(inventory, assigned)) {
    if (!gpu->handle.empty() && gpu->fault.empty()) handles.push_back(gpu->handle);
  }
  return handles;
}

std::vector<std::uint64_t> foreign_gpu_nodes(const Inventory& inventory, const Resources& amounts,
                                             const DeviceIds& assigned) {
  if (inventory.gpus.empty()) return {};
  const std::vector<const Gpu*> own = gpus_behind(inventory, assigned);
  const bool knows_its_own =
      !own.empty() && std::ranges::none_of(own, [](const Gpu* gpu) { return gpu->nodes.empty(); });
  if (amounts.amount_of(kGpus) > 0 && !knows_its_own) return {};
  // Where none of AMD's is on offer, they are a desktop's graphics.
  const CustomResource* offered = inventory.find(kGpus);
  const bool hides_amd =
      offered != nullptr && std::ranges::any_of(offered->devices, [&](const Device& device) {
        return device.gpu && inventory.gpus[*device.gpu].is_amd;
      });
  std::set<std::uint64_t> numbers;
  for (const Gpu& gpu : inventory.gpus) {
    for (const probes::DeviceNode& node : gpu.nodes) {
      if (hides_amd || !gpu.is_amd) numbers.insert(node.number);
    }
  }
  for (const Gpu* gpu : own) {
    for (const probes::DeviceNode& node : gpu->nodes) numbers.erase(node.number);
  }
  return {numbers.begin(), numbers.end()};
}

std::vector<std::string> gpu_node_paths(const Inventory& inventory, const DeviceIds& assigned) {
  std::set<std::string> paths;
  for (const Gpu* gpu : gpus_behind(inventory, assigned)) {
    for (const probes::DeviceNode& node : gpu->nodes) paths.insert(node.path);
    if (gpu->is_amd) paths.insert("/dev/kfd");
  }
  if (!ids_of(assigned, kGpus).empty() && !paths.contains("/dev/kfd"))
    paths.insert({"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"});
  return {paths.begin(), paths.end()};
}

}  // namespace startd::slots
