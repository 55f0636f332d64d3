// Stands in for libnvidia-ml.so.1: three GPUs, of which FAKE_NVML makes the second "lost" or the third "mig".
// "unloaded" and "mismatch" make the library fail to start.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kFirstInstance = 10 };

static int mode_is(const char* mode) { return getenv("FAKE_NVML") && strcmp(getenv("FAKE_NVML"), mode) == 0; }

int nvmlInit_v2(void) { return mode_is("unloaded") ? 9 : mode_is("mismatch") ? 18 : 0; }
int nvmlShutdown(void) { return 0; }
const char* nvmlErrorString(int status) {
  return status == 18 ? "Driver/library version mismatch" : "GPU is lost";
}

int nvmlSystemGetCudaDriverVersion(int* version) {
  *version = 12040;
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 3;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t* device) {
  *device = index;
  return mode_is("lost") && index == 1 ? 15 : 0;
}

int nvmlDeviceGetName(uintptr_t device, char* name, unsigned size) {
  snprintf(name, size, "%s", device == 0 ? "Tesla T4" : "NVIDIA A100");
  return 0;
}

int nvmlDeviceGetUUID(uintptr_t device, char* uuid, unsigned size) {
  snprintf(uuid, size, "%s-%02xabcdef-1111-2222-3333-444444444444", device < kFirstInstance ? "GPU" : "MIG",
           (unsigned)device);
  return 0;
}

int nvmlDeviceGetMemoryInfo(uintptr_t device, unsigned long long* total) {
  *total = (device == 0 ? 15ULL : device < kFirstInstance ? 40ULL : 5ULL) << 30;
  return 0;
}

int nvmlDeviceGetPciInfo_v3(uintptr_t device, unsigned* words) {
  words[5] = 0x3b + device;  // the bus
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(uintptr_t device, int* major, int* minor) {
  *major = device == 0 ? 7 : 8;
  *minor = device == 0 ? 5 : 0;
  return 0;
}

int nvmlDeviceGetMigMode(uintptr_t device, unsigned* now, unsigned* pending) {
  *now = *pending = mode_is("mig") && device == 2;
  return 0;
}

int nvmlDeviceGetMaxMigDeviceCount(uintptr_t device, unsigned* count) {
  *count = device == 2 ? 7 : 0;
  return 0;
}

int nvmlDeviceGetMigDeviceHandleByIndex(uintptr_t device, unsigned index, uintptr_t* instance) {
  *instance = kFirstInstance + index;
  return device == 2 && index < 2 ? 0 : 6;
}
