// A GPU's driver can hang in the kernel or crash its caller. So every call into one is made by a driver
// process: this program again, which answers one request at a time until its socket closes.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/arguments.h"
#include "probes/base/channel.h"
#include "probes/gpu/gpu_use.h"
#include "probes/machine.h"

namespace startd::probes {

// With this as its only argument, the program calls serve_as_driver_process().
inline constexpr std::string_view kDriverProcessFlag = "--gpu-driver-process";
int serve_as_driver_process();

// What a process was last asked about. One that is stuck in the kernel cannot be killed, so no other is asked
// about all the same things until it has ended.
using DriverSubjects = std::set<std::string>;
bool is_driver_stuck_on(const DriverSubjects& subjects);

// Kills its process, without waiting for it.
class DriverChild {
 public:
  explicit DriverChild(pid_t pid) : pid_(pid) {}
  ~DriverChild();
  DriverChild(const DriverChild&) = delete;
  DriverChild& operator=(const DriverChild&) = delete;

  void set_subjects(DriverSubjects subjects) { subjects_ = std::move(subjects); }
  // Waits a moment, which only a process that is stuck in the kernel outlasts.
  void end();

 private:
  pid_t pid_;
  DriverSubjects subjects_;
};

// Ours, as it was at the first call. Later, another thread may have hidden it from hwloc for a moment.
const Environment& first_environment();

// CUDA sees only `visible_gpu` there, unless that is empty.
Result<std::pair<pid_t, Channel>> start_driver_process(const std::string& visible_gpu = "");

// For those who may block. After a request that killed or hung the process, the next starts another.
class GpuDriver {
 public:
  // The code of a failure that is the driver's own. Any other is ours, such as a lack of processes.
  static constexpr int kDriversFault = EIO;

  explicit GpuDriver(std::chrono::seconds patience, std::string visible_gpu = "")
      : patience_(patience), visible_gpu_(std::move(visible_gpu)) {}
  ~GpuDriver() { stop(); }
  GpuDriver(const GpuDriver&) = delete;
  GpuDriver& operator=(const GpuDriver&) = delete;

  void send(const Fields& request);
  Result<Fields> receive();
  Result<Fields> ask(const Fields& request);

 private:
  void stop();

  std::chrono::seconds patience_;
  std::string visible_gpu_;
  std::optional<DriverChild> child_;
  Result<Channel> channel_ = Error{};
  bool is_refused_ = false;  // the last request
  std::chrono::steady_clock::time_point deadline_;
};

// "nvml_count" is answered with a `count`, and the others with GPUs: "nvidia_cards", "nvml_gpu" for an
// `index`, "cuda" and "amd".
Fields driver_request(std::string_view kind);
Result<std::vector<Gpu>> gpus_in(const Result<Fields>& answer);

// From now on the process samples these GPUs, about once a second. It answers with the use of those that the
// last such request named, since then.
Fields meter_request(const std::vector<std::string>& handles);
std::vector<GpuUse> uses_in(const Fields& answer);

}  // namespace startd::probes
