// Stands in for libnvidia-ml.so.1; see fake_gpus.h. Given NVIDIA's header by -include nvml.h, the compiler
// checks each function against it.
#include <string.h>
#include <time.h>

#include "fake_gpus.h"

#ifndef NVML_API_VERSION
typedef unsigned nvmlReturn_t, nvmlEnableState_t, nvmlClockType_t, nvmlTemperatureSensors_t,
    nvmlMemoryErrorType_t, nvmlEccCounterType_t;
typedef void* nvmlDevice_t;
typedef struct {
  unsigned long long total, free, used;
} nvmlMemory_t;
typedef struct {
  unsigned version;
  unsigned long long total, reserved, free, used;
} nvmlMemory_v2_t;
typedef struct {
  char busIdLegacy[16];
  unsigned domain, bus, device, pciDeviceId, pciSubSystemId;
  char busId[32];
} nvmlPciInfo_t;
typedef struct {
  unsigned gpu, memory;
} nvmlUtilization_t;
enum { nvmlMemory_v2 = 0x02000028 };
#endif

enum { kNotSupported = 3, kNotFound = 6, kNotLoaded = 9, kLost = 15, kMismatch = 18, kWrongVersion = 25 };
enum { kReservedMib = 300, kWatts = 100 };

static long stale_gpu = kDriver;
static int is_meter;

static long gpu_of(nvmlDevice_t device) { return (long)device - 1; }
static nvmlDevice_t device_of(long gpu) { return (nvmlDevice_t)(gpu + 1); }

static unsigned number(nvmlDevice_t device, const char* name) {
  unsigned value = 0;
  FILE* file = open_fact(gpu_of(device), name, "r");
  if (file && fscanf(file, "%u", &value) != 1) value = 0;
  if (file) fclose(file);
  return value;
}

static nvmlReturn_t reach(nvmlDevice_t device) {
  hang_or_crash(gpu_of(device), "hangs", "crashes");
  stick(gpu_of(device), "sticks");
  return is(gpu_of(device), "lost") || gpu_of(device) == stale_gpu ? kLost : 0;
}

static nvmlReturn_t give(unsigned* where, unsigned value) {
  *where = value;
  return 0;
}

nvmlReturn_t nvmlInit_v2(void) {
  hang_or_crash(kDriver, "hangs", "crashes");
  return is(kDriver, "unloaded") ? kNotLoaded : is(kDriver, "mismatch") ? kMismatch : 0;
}

nvmlReturn_t nvmlShutdown(void) { return 0; }

const char* nvmlErrorString(nvmlReturn_t status) {
  return status == (nvmlReturn_t)kMismatch ? "Driver/library version mismatch" : "GPU is lost";
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int* version) { return give((unsigned*)version, 12040); }

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned size) {
  snprintf(version, size, "550.54.15");
  return 0;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) { return give(count, kGpus); }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  return reach(*device = device_of(index));
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  if (strncmp(uuid, "GPU-0", 5) != 0) return kNotFound;
  sign(uuid[5] - '0', "meters");
  is_meter = 1;
  return reach(*device = device_of(uuid[5] - '0'));
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned size) {
  snprintf(name, size, "%s", name_of(gpu_of(device)));
  return 0;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned size) {
  write_uuid(gpu_of(device), uuid, size);
  return 0;
}

// As on many machines, they are not in the order of the bus.
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned* minor) {
  return give(minor, (gpu_of(device) + 1) % kGpus);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  memory->total = memory_of(gpu_of(device));
  memory->used = (number(device, "memory") + 0ULL + kReservedMib) << 20;
  return reach(device);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (memory->version != nvmlMemory_v2) return kWrongVersion;
  memory->total = memory_of(gpu_of(device));
  memory->used = (number(device, "memory") + 0ULL) << 20;
  return reach(device);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* use) {
  if (gpu_of(device) >= kFirstInstance) return kNotSupported;
  // A handle that has outlived a reset, which only a new process gets rid of.
  if (is_meter && is(gpu_of(device), "stale")) stale_gpu = gpu_of(device);
  use->gpu = number(device, "busy");
  return reach(device);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long* millijoules) {
  if (gpu_of(device) >= kFirstInstance) return kNotSupported;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  *millijoules = kWatts * (now.tv_sec * 1000ULL + now.tv_nsec / 1000000);
  return reach(device);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned* corrected, unsigned* uncorrected,
                                       unsigned* pending, unsigned* failed) {
  *corrected = *uncorrected = *pending = 0;
  return give(failed, is(gpu_of(device), "worn"));
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  memset(pci, 0, sizeof *pci);
  pci->bus = 0x3b + (gpu_of(device) < kFirstInstance ? gpu_of(device) : kDivisible);
  snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, "0000:%02X:00.0", pci->bus & 0xff);
  return 0;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int* major, int* minor) {
  *major = gpu_of(device) == 0 ? 7 : 8;
  *minor = gpu_of(device) == 0 ? 5 : 0;
  return 0;
}

nvmlReturn_t nvmlDeviceGetEccMode(nvmlDevice_t device, nvmlEnableState_t* now, nvmlEnableState_t* pending) {
  *now = *pending = 1;
  return 0;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t clock, unsigned* mhz) {
  return give(mhz, 1410);
}

nvmlReturn_t nvmlDeviceGetFanSpeed(nvmlDevice_t device, unsigned* percent) { return kNotSupported; }

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* milliwatts) {
  return gpu_of(device) < kFirstInstance ? give(milliwatts, kWatts * 1000) : kNotSupported;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor,
                                      unsigned* celsius) {
  return give(celsius, 40 + gpu_of(device));
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t kind,
                                         nvmlEccCounterType_t counter, unsigned long long* errors) {
  *errors = kind == 0 ? 3 : 0;
  return 0;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* now, unsigned* pending) {
  return give(now, *pending = is(gpu_of(device), "divided"));
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
  return give(count, gpu_of(device) == kDivisible ? 7 : 0);
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t* instance) {
  *instance = device_of(kFirstInstance + index);
  return is(gpu_of(device), "divided") && index < kInstances ? 0 : kNotFound;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned* id) {
  return give(id, gpu_of(device) - kFirstInstance + 1);
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned* id) { return give(id, 0); }
