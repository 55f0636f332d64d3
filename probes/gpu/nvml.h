// NVIDIA's management library, which comes with the driver. Any call may hang or crash, so only a driver
// process makes them. Private to the probes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "probes/base/result.h"
#include "probes/gpu/gpu_use.h"
#include "probes/gpu/vendor_library.h"
#include "probes/machine.h"

namespace startd::probes {

inline constexpr const char* kNvmlLibrary = "libnvidia-ml.so.1";

class Nvml {
 public:
  Nvml();

  // 0 if the library or the driver is absent.
  Result<unsigned> count() const;
  // The GPU with this index on the PCI bus, and then its MIG instances. One that is divided, or that we may
  // not open, is not ours. One that fails has a fault.
  std::vector<Gpu> describe(unsigned index) const;
  GpuSample sample(const std::string& handle);

 private:
  using Device = void*;

  // For the functions whose last arguments are a buffer and its size.
  template <typename... Args>
  std::optional<std::string> text(const char* name, Args... args) const;
  std::string words_for(int status) const;
  void identify(Device device, Gpu& gpu) const;
  void add_readings(Device device, Gpu& gpu) const;
  std::string fault_of(Device device) const;
  std::vector<Device> instances_of(Device device) const;
  std::optional<Device> find(const std::string& handle) const;

  VendorLibrary library_;
  int start_status_;
  std::map<std::string, std::optional<Device>> found_;
};

}  // namespace startd::probes
