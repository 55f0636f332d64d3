#include "probes/gpu/runtimes.h"

#include <algorithm>
#include <array>

#include "probes/base/text.h"
#include "probes/gpu/survey.h"
#include "probes/gpu/vendor_library.h"

namespace startd::probes {
namespace {

// From cuda.h.
constexpr int kCudaOutOfMemory = 2;
constexpr int kCudaStubLibrary = 34;
constexpr int kCudaClockRate = 13;
constexpr int kCudaMultiprocessorCount = 16;

Error cuda_failure(const VendorLibrary& cuda, int status) {
  if (status == kCudaOutOfMemory) return Error{std::string(kNoMemoryForCuda)};
  const char* words = nullptr;
  cuda.call("cuGetErrorString", status, &words);
  return fail("CUDA cannot start: {} (error {})", printable(words != nullptr ? words : "no reason"), status);
}

Gpu read_cuda_gpu(const VendorLibrary& cuda, int device) {
  Gpu gpu;
  if (std::array<unsigned char, 16> bytes{}; cuda.call("cuDeviceGetUuid", bytes.data(), device) == 0) {
    std::string& uuid = gpu.uuid.emplace();
    for (std::size_t i = 0; i < bytes.size(); ++i)
      uuid += fmt::format("{}{:02x}", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", bytes.at(i));
  }
  if (std::size_t bytes = 0; cuda.call("cuDeviceTotalMem_v2", &bytes, device) == 0)
    gpu.memory_mib = (bytes + kMiB / 2) / kMiB;
  int value = 0;
  if (cuda.call("cuDeviceGetAttribute", &value, kCudaClockRate, device) == 0) gpu.clock_mhz = value / 1000.0;
  if (cuda.call("cuDeviceGetAttribute", &value, kCudaMultiprocessorCount, device) == 0)
    gpu.compute_units = value;
  return gpu;
}

}  // namespace

Result<std::vector<Gpu>> list_cuda_gpus() {
  VendorLibrary cuda("libcuda.so.1");
  if (!cuda) cuda = VendorLibrary("libcuda.so");
  std::vector<Gpu> gpus;
  int status = cuda ? cuda.call("cuInit", 0U) : kCudaStubLibrary;
  int count = 0;
  if (status == 0) status = cuda.call("cuDeviceGetCount", &count);
  if (status == kCudaStubLibrary || status == VendorLibrary::kNoSuchFunction) return gpus;
  for (int ordinal = 0, device = 0; status == 0 && ordinal < count; ++ordinal) {
    status = cuda.call("cuDeviceGet", &device, ordinal);
    if (status == 0) gpus.push_back(read_cuda_gpu(cuda, device));
  }
  if (status != 0) return cuda_failure(cuda, status);
  if (gpus.empty()) return fail("CUDA does not see it");
  return gpus;
}

void add_rocm_version(std::vector<Gpu>& gpus) {
  if (gpus.empty()) return;
  for (const int major : {7, 6, 5, 0}) {
    const VendorLibrary hip((major > 0 ? fmt::format("libamdhip64.so.{}", major) : "libamdhip64.so").c_str());
    if (!hip) continue;
    int version = 0;  // 60342131 is 6.3.42131
    const bool tells = hip.call("hipDriverGetVersion", &version) == 0 && version >= 10'000'000;
    for (Gpu& gpu : gpus) {
      gpu.rocm = tells ? version / 10'000'000 : std::max(major, 1);
      if (tells)
        gpu.amd_driver = fmt::format("{}.{}.{}", *gpu.rocm, version / 100'000 % 100, version % 100'000);
    }
    return;
  }
  for (Gpu& gpu : gpus) gpu.is_ours = false;
}

}  // namespace startd::probes
