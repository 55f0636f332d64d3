#include "probes/gpu/nvml.h"

#include <array>

#include "probes/base/text.h"
#include "probes/gpu/gpu_ids.h"
#include "probes/gpu/kernel_files.h"

namespace startd::probes {
namespace {

// The few types and codes of nvml.h that we use.
struct NvmlMemory {
  unsigned long long total, free, used;  // `used` includes what the driver reserves
};
struct NvmlMemory2 {
  unsigned version = sizeof(NvmlMemory2) | (2U << 24);
  unsigned long long total = 0, reserved = 0, free = 0, used = 0;
};
struct NvmlPci {
  std::array<char, 16> legacy_bus_id;
  unsigned domain, bus, device, device_id, subsystem_id;
  std::array<char, 32> bus_id;
};
struct NvmlAttributes {
  unsigned multiprocessors;
  std::array<unsigned, 7> engines_and_slices;
  unsigned long long memory_mib;
};
struct NvmlUtilization {
  unsigned gpu, memory;
};
constexpr int kNvmlNoPermission = 4;
constexpr int kNvmlDriverNotLoaded = 9;
constexpr int kNvmlGpuIsLost = 15;
constexpr int kNvmlResetRequired = 16;
constexpr int kNvmlBlockedByCgroup = 17;
constexpr int kNvmlGraphicsClock = 0;
constexpr int kNvmlDieSensor = 0;
constexpr int kNvmlSinceDriverLoad = 0;

bool means_broken(int status) { return status == kNvmlGpuIsLost || status == kNvmlResetRequired; }

}  // namespace

Nvml::Nvml()
    : library_(kNvmlLibrary), start_status_(library_ ? library_.call("nvmlInit_v2") : kNvmlDriverNotLoaded) {}

template <typename... Args>
std::optional<std::string> Nvml::text(const char* name, Args... args) const {
  std::array<char, 128> buffer{};
  if (library_.call(name, args..., buffer.data(), static_cast<unsigned>(buffer.size() - 1)) != 0)
    return std::nullopt;
  return printable(buffer.data());
}

std::string Nvml::words_for(int status) const {
  const char* words = library_.call<const char*>("nvmlErrorString", status);
  return words != nullptr ? printable(words) : fmt::format("error {}", status);
}

Result<unsigned> Nvml::count() const {
  if (start_status_ == kNvmlDriverNotLoaded) return 0U;
  if (start_status_ != 0) return fail("NVML cannot start: {}", words_for(start_status_));
  unsigned count = 0;
  if (const int status = library_.call("nvmlDeviceGetCount_v2", &count))
    return fail("NVML cannot count the GPUs: {}", words_for(status));
  return count;
}

// What a MIG instance has of its own.
void Nvml::identify(Device device, Gpu& gpu) const {
  if (auto name = text("nvmlDeviceGetName", device)) gpu.name = std::move(name);
  gpu.handle = text("nvmlDeviceGetUUID", device).value_or("");
  gpu.uuid = gpu.handle.empty() ? std::nullopt : std::optional(bare_uuid(gpu.handle));
  NvmlMemory memory{};
  const bool known = library_.call("nvmlDeviceGetMemoryInfo", device, &memory) == 0;
  gpu.memory_mib = known ? std::optional<std::int64_t>((memory.total + kMiB / 2) / kMiB) : std::nullopt;
  if (NvmlAttributes parts{}; library_.call("nvmlDeviceGetAttributes_v2", device, &parts) == 0)
    gpu.compute_units = static_cast<int>(parts.multiprocessors);
}

void Nvml::add_readings(Device device, Gpu& gpu) const {
  unsigned value = 0;
  if (library_.call("nvmlDeviceGetMaxClockInfo", device, kNvmlGraphicsClock, &value) == 0)
    gpu.clock_mhz = value;
  if (library_.call("nvmlDeviceGetFanSpeed", device, &value) == 0)
    gpu.readings.emplace_back("FanSpeedPct", value);
  if (library_.call("nvmlDeviceGetPowerUsage", device, &value) == 0)
    gpu.readings.emplace_back("PowerUsage_mw", value);
  if (library_.call("nvmlDeviceGetTemperature", device, kNvmlDieSensor, &value) == 0)
    gpu.readings.emplace_back("DieTempC", value);
  for (const auto& [kind, name] : {std::pair(0, "EccErrorsSingleBit"), std::pair(1, "EccErrorsDoubleBit")}) {
    unsigned long long errors = 0;
    if (library_.call("nvmlDeviceGetTotalEccErrors", device, kind, kNvmlSinceDriverLoad, &errors) == 0)
      gpu.readings.emplace_back(name, errors);
  }
}

// Its name and UUID are cached, and outlast it.
std::string Nvml::fault_of(Device device) const {
  NvmlUtilization use{};
  NvmlMemory memory{};
  for (const int status : {library_.call("nvmlDeviceGetUtilizationRates", device, &use),
                           library_.call("nvmlDeviceGetMemoryInfo", device, &memory)}) {
    if (means_broken(status)) return words_for(status);
  }
  unsigned corrected = 0;
  unsigned uncorrected = 0;
  unsigned is_pending = 0;
  unsigned has_failed = 0;
  library_.call("nvmlDeviceGetRemappedRows", device, &corrected, &uncorrected, &is_pending, &has_failed);
  return has_failed != 0 ? "it has bad memory that it could not remap" : "";
}

std::vector<Nvml::Device> Nvml::instances_of(Device device) const {
  unsigned most = 0;
  library_.call("nvmlDeviceGetMaxMigDeviceCount", device, &most);
  std::vector<Device> instances;
  for (unsigned i = 0; i < most; ++i) {
    if (Device instance = nullptr;
        library_.call("nvmlDeviceGetMigDeviceHandleByIndex", device, i, &instance) == 0)
      instances.push_back(instance);
  }
  return instances;
}

std::vector<Gpu> Nvml::describe(unsigned index) const {
  Device device = nullptr;
  if (const int status = library_.call("nvmlDeviceGetHandleByIndex_v2", index, &device)) {
    if (status == kNvmlNoPermission || status == kNvmlBlockedByCgroup) return {{.is_ours = false}};
    return {{.fault = words_for(status)}};
  }
  Gpu whole;
  identify(device, whole);
  whole.fault = fault_of(device);
  if (!whole.uuid && whole.fault.empty()) whole.fault = "NVML does not tell its UUID";
  if (NvmlPci pci{}; library_.call("nvmlDeviceGetPciInfo_v3", device, &pci) == 0)
    whole.pci_bus_id = pci_bus_id(pci.domain, pci.bus, pci.device, 0);
  if (int major = 0, minor = 0;
      library_.call("nvmlDeviceGetCudaComputeCapability", device, &major, &minor) == 0)
    whole.capability = parse_real(fmt::format("{}.{}", major, minor));
  if (int now = 0, pending = 0; library_.call("nvmlDeviceGetEccMode", device, &now, &pending) == 0)
    whole.ecc_enabled = now != 0;
  if (int version = 0; library_.call("nvmlSystemGetCudaDriverVersion", &version) == 0) {
    whole.max_supported_version = version;
    whole.driver_version = parse_real(fmt::format("{}.{}", version / 1000, version % 1000 / 10));
  }
  whole.nvidia_driver = text("nvmlSystemGetDriverVersion");
  add_readings(device, whole);
  unsigned minor = 0;
  const bool has_node = library_.call("nvmlDeviceGetMinorNumber", device, &minor) == 0;
  if (has_node) whole.nodes = nvidia_nodes(minor, whole.pci_bus_id.value_or(""));

  std::vector<Gpu> gpus = {whole};
  if (unsigned now = 0, pending = 0;
      library_.call("nvmlDeviceGetMigMode", device, &now, &pending) != 0 || now == 0)
    return gpus;
  // CUDA can then use only the instances, and takes only their whole UUIDs.
  gpus.front().is_ours = false;
  for (Device part : instances_of(device)) {
    Gpu instance = whole;
    identify(part, instance);
    if (!instance.is_instance()) continue;
    instance.id = *instance.uuid;
    if (unsigned outer = 0, inner = 0; has_node &&
                                       library_.call("nvmlDeviceGetGpuInstanceId", part, &outer) == 0 &&
                                       library_.call("nvmlDeviceGetComputeInstanceId", part, &inner) == 0) {
      for (DeviceNode& node : mig_nodes(minor, outer, inner)) instance.nodes.push_back(std::move(node));
    }
    gpus.push_back(std::move(instance));
  }
  return gpus;
}

// Older drivers find no instance by its UUID.
std::optional<Nvml::Device> Nvml::find(const std::string& handle) const {
  Device device = nullptr;
  if (library_.call("nvmlDeviceGetHandleByUUID", handle.c_str(), &device) == 0) return device;
  for (unsigned index = 0; index < count().value_or(0); ++index) {
    if (library_.call("nvmlDeviceGetHandleByIndex_v2", index, &device) != 0) continue;
    if (text("nvmlDeviceGetUUID", device) == handle) return device;
    for (Device instance : instances_of(device)) {
      if (text("nvmlDeviceGetUUID", instance) == handle) return instance;
    }
  }
  return std::nullopt;
}

GpuSample Nvml::sample(const std::string& handle) {
  std::optional<Device>& known = found_[handle];
  if (!known && start_status_ == 0) known = find(handle);
  if (!known) return {.has_failed = true};
  Device device = *known;
  GpuSample sample;
  NvmlUtilization use{};
  const int status = library_.call("nvmlDeviceGetUtilizationRates", device, &use);
  if (status == 0) sample.busy = use.gpu / 100.0;
  sample.has_failed = means_broken(status);
  if (NvmlMemory2 memory; library_.call("nvmlDeviceGetMemoryInfo_v2", device, &memory) == 0) {
    sample.memory_mib = (memory.used + kMiB - 1) / kMiB;
  } else if (NvmlMemory older{}; library_.call("nvmlDeviceGetMemoryInfo", device, &older) == 0) {
    sample.memory_mib = (older.used + kMiB - 1) / kMiB;
  }
  if (unsigned long long millijoules = 0;
      library_.call("nvmlDeviceGetTotalEnergyConsumption", device, &millijoules) == 0) {
    sample.total_joules = static_cast<double>(millijoules) / 1000;
  } else if (unsigned milliwatts = 0; library_.call("nvmlDeviceGetPowerUsage", device, &milliwatts) == 0) {
    sample.watts = milliwatts / 1000.0;
  }
  return sample;
}

}  // namespace startd::probes
