#include "probes/gpu/nvml.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/text.h"
#include "probes/gpu/gpu_ids.h"
#include "probes/probe.h"

namespace startd::probes {
namespace {

// The few types and codes of NVML's interface that we use.
using NvmlDevice = void*;
struct NvmlMemory {
  unsigned long long total, free, used;
};
struct NvmlPci {
  std::array<char, 16> legacy_bus_id;
  unsigned domain, bus, device, device_id, subsystem_id;
  std::array<char, 32> bus_id;
};
constexpr int kNvmlDriverNotLoaded = 9;
constexpr int kNvmlFunctionNotFound = 13;

class Nvml {
 public:
  explicit Nvml(const std::string& library)
      : library_(dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL), dlclose) {}
  explicit operator bool() const { return library_ != nullptr; }

  // NVML's status: 0 is success.
  template <typename... Args>
  int call(const char* name, Args... args) const {
    const auto function = reinterpret_cast<int (*)(Args...)>(dlsym(library_.get(), name));
    return function != nullptr ? function(args...) : kNvmlFunctionNotFound;
  }

  // For the functions whose last arguments are a buffer and its size.
  template <typename... Args>
  std::optional<std::string> text(const char* name, Args... args) const {
    std::array<char, 128> buffer{};
    if (call(name, args..., buffer.data(), static_cast<unsigned>(buffer.size() - 1)) != 0)
      return std::nullopt;
    return printable(buffer.data());
  }

  std::string describe(int status) const {
    const auto function = reinterpret_cast<const char* (*)(int)>(dlsym(library_.get(), "nvmlErrorString"));
    return function != nullptr ? function(status) : fmt::format("error {}", status);
  }

 private:
  std::unique_ptr<void, int (*)(void*)> library_;
};

// What a MIG instance has of its own.
void read_name_and_memory(const Nvml& nvml, NvmlDevice device, Gpu& gpu) {
  if (auto name = nvml.text("nvmlDeviceGetName", device)) gpu.name = std::move(name);
  gpu.uuid = nvml.text("nvmlDeviceGetUUID", device);
  if (gpu.uuid) gpu.uuid = bare_uuid(*gpu.uuid);
  NvmlMemory memory{};
  const bool known = nvml.call("nvmlDeviceGetMemoryInfo", device, &memory) == 0;
  gpu.memory_mib = known ? std::optional<std::int64_t>(memory.total / kMiB) : std::nullopt;
}

Gpu read_nvml_gpu(const Nvml& nvml, NvmlDevice device) {
  Gpu gpu;
  read_name_and_memory(nvml, device, gpu);
  if (NvmlPci pci{}; nvml.call("nvmlDeviceGetPciInfo_v3", device, &pci) == 0) {
    gpu.pci_bus_id = pci_bus_id(pci.domain, pci.bus, pci.device, 0);
  }
  if (int major = 0, minor = 0;
      nvml.call("nvmlDeviceGetCudaComputeCapability", device, &major, &minor) == 0) {
    gpu.capability = parse_real(fmt::format("{}.{}", major, minor));
  }
  if (int now = 0, pending = 0; nvml.call("nvmlDeviceGetEccMode", device, &now, &pending) == 0)
    gpu.ecc_enabled = now != 0;
  if (int version = 0; nvml.call("nvmlSystemGetCudaDriverVersion", &version) == 0) {
    gpu.max_supported_version = version;
    gpu.driver_version = parse_real(fmt::format("{}.{}", version / 1000, version % 1000 / 10));
  }
  gpu.nvidia_driver = nvml.text("nvmlSystemGetDriverVersion");
  return gpu;
}

// With MIG on, CUDA can use only the instances, and takes only their whole UUIDs.
void add_gpu_or_instances(const Nvml& nvml, NvmlDevice device, std::vector<Gpu>& gpus) {
  const Gpu whole = read_nvml_gpu(nvml, device);
  if (unsigned now = 0, pending = 0;
      nvml.call("nvmlDeviceGetMigMode", device, &now, &pending) != 0 || now == 0) {
    gpus.push_back(whole);
    return;
  }
  unsigned count = 0;
  nvml.call("nvmlDeviceGetMaxMigDeviceCount", device, &count);
  for (unsigned i = 0; i < count; ++i) {
    NvmlDevice handle = nullptr;
    if (nvml.call("nvmlDeviceGetMigDeviceHandleByIndex", device, i, &handle) != 0) continue;
    Gpu& instance = gpus.emplace_back(whole);
    read_name_and_memory(nvml, handle, instance);
    instance.id = instance.uuid.value_or("");
  }
}

Result<std::vector<Gpu>> list_nvml_gpus(const Nvml& nvml) {
  unsigned count = 0;
  if (const int status = nvml.call("nvmlDeviceGetCount_v2", &count)) {
    return fail("NVML cannot count the GPUs: {}", nvml.describe(status));
  }
  std::vector<Gpu> gpus;
  for (unsigned i = 0; i < count; ++i) {
    NvmlDevice device = nullptr;
    if (const int status = nvml.call("nvmlDeviceGetHandleByIndex_v2", i, &device)) {
      log::warning("GPU {} is not offered: {}", i, nvml.describe(status));
      gpus.emplace_back();
    } else {
      add_gpu_or_instances(nvml, device, gpus);
    }
  }
  name_gpus(gpus);
  for (Gpu& gpu : gpus) {
    if (!gpu.uuid) gpu.id.clear();
  }
  return gpus;
}

bool is_named_by(const Gpu& gpu, std::size_t position, const std::string& item) {
  if (const auto number = parse_integer(item)) return std::cmp_equal(*number, position);
  const bool is_uuid = item.size() > 4 && (item.starts_with("GPU-") || item.starts_with("MIG-"));
  return is_uuid && gpu.uuid && starts_with_nocase(*gpu.uuid, bare_uuid(item));
}

}  // namespace

Result<std::vector<Gpu>> read_nvml_gpus(const std::string& library) {
  const Nvml nvml(library);
  const int status = nvml ? nvml.call("nvmlInit_v2") : kNvmlDriverNotLoaded;
  if (status == kNvmlDriverNotLoaded) return std::vector<Gpu>();
  if (status != 0) return fail("NVML cannot start, so no GPU is offered: {}", nvml.describe(status));
  auto gpus = list_nvml_gpus(nvml);
  nvml.call("nvmlShutdown");
  return gpus;
}

std::vector<Gpu> visible_gpus(const std::vector<Gpu>& gpus, std::string_view list) {
  std::vector<bool> named(gpus.size());
  for (const std::string& item : split(list)) {
    std::size_t position = 0;
    while (position < gpus.size() && !is_named_by(gpus[position], position, item)) ++position;
    if (position == gpus.size()) break;
    named[position] = true;
  }
  std::vector<Gpu> visible;
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    if (named[i]) visible.push_back(gpus[i]);
  }
  return visible;
}

// hwloc reads this same file to place a device, but only after listing every device of the machine.
CpuSet cpus_near_device(const std::string& pci_bus_id, const std::string& root) {
  const std::string path = fmt::format("{}/sys/bus/pci/devices/{}/local_cpulist", root, to_lower(pci_bus_id));
  return CpuSet::parse(read_file(path).value_or("")).value_or({});
}

Result<std::vector<Gpu>> probe_gpus(const Topology& topology) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  std::vector<Gpu> gpus = TRY(read_nvml_gpus("libnvidia-ml.so.1"));
  if (visible != nullptr) gpus = visible_gpus(gpus, visible);
  std::erase_if(gpus, [](const Gpu& gpu) { return gpu.id.empty(); });
  for (Gpu& gpu : gpus) {
    if (gpu.pci_bus_id) gpu.near_cpus = cpus_near_device(*gpu.pci_bus_id) & topology.cpus;
  }
  return gpus;
}

}  // namespace startd::probes
