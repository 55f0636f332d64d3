// Stands in for libcuda.so.1; see fake_gpus.h. Given NVIDIA's header by -include cuda.h, the compiler checks
// each function against it.
//
// Like the real one it counts the fastest GPUs first, has a little less memory than NVML, and does not start
// at all if one of the GPUs that it may see is broken.
#include <string.h>

#include "fake_gpus.h"

#ifndef CUDA_VERSION
typedef unsigned CUresult, CUdevice_attribute;
typedef int CUdevice;
typedef struct {
  char bytes[16];
} CUuuid;
#define cuDeviceTotalMem cuDeviceTotalMem_v2
#endif

static const int kFastestFirst[kGpus] = {1, 2, 0};
static int visible[kGpus];
static int visible_count;

CUresult cuInit(unsigned flags) {
  const char* list = getenv("CUDA_VISIBLE_DEVICES");
  sign(kDriver, "cuda_starts");
  while (is(kDriver, "mps") && !getenv("CUDA_MPS_PIPE_DIRECTORY")) sleep(1);
  if (is(kDriver, "cold")) sleep(11);
  visible_count = 0;
  for (int i = 0; i < kGpus; ++i) {
    const int gpu = kFastestFirst[i];
    char uuid[64];
    write_uuid(gpu, uuid, sizeof uuid);
    if (list && !strstr(list, is(gpu, "divided") ? "MIG-" : uuid)) continue;
    hang_or_crash(gpu, "hangs_cuda", "crashes_cuda");
    stick(gpu, "sticks_cuda");
    if (is(gpu, "full")) return 2;
    if (is(gpu, "fails_cuda") || is(gpu, "lost")) return 999;
    visible[visible_count++] = gpu;
  }
  return visible_count > 0 ? 0 : 100;
}

CUresult cuGetErrorString(CUresult status, const char** words) {
  *words = status == 999 ? "unknown error" : "no CUDA-capable device is detected";
  return 0;
}

CUresult cuDriverGetVersion(int* version) {
  *version = 12040;
  return 0;
}

CUresult cuDeviceGetCount(int* count) {
  *count = visible_count;
  return 0;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return 0;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  snprintf(name, size, "%s", name_of(visible[device]));
  return 0;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  memcpy(uuid->bytes, "\0\xab\xcd\xef\x11\x11\x22\x22\x33\x33\x44\x44\x44\x44\x44\x44", sizeof uuid->bytes);
  uuid->bytes[0] = (char)visible[device];
  return 0;
}

CUresult cuDeviceGetPCIBusId(char* address, int size, CUdevice device) {
  snprintf(address, size, "0000:%02X:00.0", 0x3b + visible[device]);
  return 0;
}

CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice device) {
  *major = visible[device] == 0 ? 7 : 8;
  *minor = visible[device] == 0 ? 5 : 0;
  return 0;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  *bytes = memory_of(visible[device]) - (300 << 20) - 4096;
  return 0;
}

// The clock in kHz, the multiprocessors, or whether ECC is on.
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  *value = attribute == 13 ? 1590000 : attribute == 16 ? 40 + visible[device] : attribute == 32;
  return 0;
}
