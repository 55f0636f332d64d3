#include "probes/gpu/driver_process.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>

#include "probes/base/field_list.h"
#include "probes/base/files.h"
#include "probes/base/program.h"
#include "probes/gpu/kernel_files.h"
#include "probes/gpu/nvml.h"
#include "probes/gpu/runtimes.h"

namespace startd::probes {
namespace {

// Each request takes a sample too, so one who asks every second gets no others.
constexpr int kGpuSampleMilliseconds = 1200;
constexpr int kDriverExitMilliseconds = 2000;

// Killed, and not yet ended.
struct DyingDrivers {
  std::mutex mutex;
  std::multiset<DriverSubjects> subjects;
};

// Never destroyed: the threads that wait for them may outlast main().
DyingDrivers& dying_drivers() {
  static DyingDrivers& dying = *new DyingDrivers;
  return dying;
}

constexpr auto kGpuFields = [](auto& gpu, auto& field) {
  field("id", gpu.id);
  field("uuid", gpu.uuid);
  field("name", gpu.name);
  field("pci", gpu.pci_bus_id);
  field("capability", gpu.capability);
  field("memory", gpu.memory_mib);
  field("ecc", gpu.ecc_enabled);
  field("cuda", gpu.driver_version);
  field("cuda_number", gpu.max_supported_version);
  field("nvidia_driver", gpu.nvidia_driver);
  field("clock", gpu.clock_mhz);
  field("units", gpu.compute_units);
  field("warp", gpu.warp_size);
  field("rocm", gpu.rocm);
  field("amd_driver", gpu.amd_driver);
  field.nested("reading", gpu.readings, [](auto& reading, auto& part) {
    part("name", reading.first);
    part("value", reading.second);
  });
  field("amd", gpu.is_amd);
  field("ordinal", gpu.ordinal);
  field("rocm_uuid", gpu.rocm_uuid);
  field("handle", gpu.handle);
  field.nested("node", gpu.nodes, [](auto& node, auto& part) {
    part("number", node.number);
    part("path", node.path);
  });
  field("ours", gpu.is_ours);
  field("fault", gpu.fault);
};
constexpr auto kGpuListFields = [](auto& gpus, auto& field) { field.nested("gpu", gpus, kGpuFields); };
constexpr auto kUseListFields = [](auto& uses, auto& field) { field.nested("use", uses, kGpuUseFields); };

class DriverServer {
 public:
  Result<Fields> answer(const Fields& request) {
    const std::string kind = request.text("ask");
    if (kind == "meter") return report_and_meter(request.list("handle"));
    if (kind == "nvml_count") return Fields().add_integer("count", TRY(nvml().count()));
    std::vector<Gpu> gpus;
    if (kind == "nvidia_cards") gpus = list_nvidia_cards();
    if (kind == "nvml_gpu")
      gpus = nvml().describe(static_cast<unsigned>(request.integer("index").value_or(0)));
    if (kind == "cuda") gpus = TRY(list_cuda_gpus());
    if (kind == "amd") add_rocm_version(gpus = list_amd_gpus());
    return write_fields(gpus, kGpuListFields);
  }

  void sample_all() {
    for (auto& [handle, meter] : meters_) {
      const Meter now = read_meter(handle);
      meter.use.add(
          GpuUse::between(meter.last, now.last, std::chrono::duration<double>(now.at - meter.at).count()));
      meter.last = now.last;
      meter.at = now.at;
    }
  }

 private:
  struct Meter {
    GpuSample last;
    std::chrono::steady_clock::time_point at;
    GpuUse use;
  };

  Nvml& nvml() { return nvml_ ? *nvml_ : nvml_.emplace(); }

  Meter read_meter(const std::string& handle) {
    return {handle.starts_with("renderD") ? sample_amd_gpu(handle) : nvml().sample(handle),
            std::chrono::steady_clock::now(),
            {handle}};
  }

  Fields report_and_meter(const std::vector<std::string>& handles) {
    sample_all();
    std::vector<GpuUse> uses;
    for (auto& [handle, meter] : meters_) uses.push_back(std::exchange(meter.use, {handle}));
    std::erase_if(meters_, [&](const auto& entry) { return std::ranges::count(handles, entry.first) == 0; });
    for (const std::string& handle : handles) {
      if (!meters_.contains(handle)) meters_.emplace(handle, read_meter(handle));
    }
    return write_fields(uses, kUseListFields);
  }

  std::optional<Nvml> nvml_;
  std::map<std::string, Meter> meters_;
};

}  // namespace

int serve_as_driver_process() {
  prctl(PR_SET_NAME, "startd-gpus");
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  Channel parent{Fd(STDIN_FILENO)};
  DriverServer server;
  while (true) {
    const Result<ChannelMessage> request = parent.receive_blocking(kGpuSampleMilliseconds);
    if (!request && request.error().code == ETIMEDOUT) {
      server.sample_all();
      continue;
    }
    // Without the libraries' own clean-up, which can hang too.
    if (!request) _exit(EXIT_SUCCESS);
    const Result<Fields> answer = server.answer(request->fields);
    (void)parent.send_blocking(answer ? *answer : Fields().add("error", answer.error().message));
  }
}

bool is_driver_stuck_on(const DriverSubjects& subjects) {
  const std::lock_guard lock(dying_drivers().mutex);
  return std::ranges::any_of(dying_drivers().subjects, [&](const DriverSubjects& stuck) {
    return !stuck.empty() && std::ranges::includes(subjects, stuck);
  });
}

DriverChild::~DriverChild() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  const std::lock_guard lock(dying_drivers().mutex);
  const auto entry = dying_drivers().subjects.insert(std::move(subjects_));
  try {
    std::thread([pid = pid_, entry] {
      while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) continue;
      const std::lock_guard later(dying_drivers().mutex);
      dying_drivers().subjects.erase(entry);
    }).detach();
  } catch (const std::system_error&) {
    dying_drivers().subjects.erase(entry);
    waitpid(pid_, nullptr, WNOHANG);
  }
}

void DriverChild::end() {
  kill(pid_, SIGKILL);
  for (int waited = 0; waited < kDriverExitMilliseconds && pid_ != 0; ++waited) {
    poll(nullptr, 0, 1);
    if (waitpid(pid_, nullptr, WNOHANG) != 0) pid_ = 0;
  }
}

const Environment& first_environment() {
  static const Environment environment = current_environment();
  return environment;
}

Result<std::pair<pid_t, Channel>> start_driver_process(const std::string& visible_gpu) {
  Program program{.arguments = {"/proc/self/exe", std::string(kDriverProcessFlag)},
                  .errors = Program::Errors::dropped};
  program.environment = first_environment();
  std::erase_if(program.environment, [](const auto& variable) {
    return variable.first.ends_with("_VISIBLE_DEVICES") || variable.first == "GPU_DEVICE_ORDINAL";
  });
  if (!visible_gpu.empty()) program.environment["CUDA_VISIBLE_DEVICES"] = visible_gpu;
  // A site's MPS server makes a client of another account wait until its jobs have ended.
  program.environment["CUDA_MPS_PIPE_DIRECTORY"] = "/nonexistent";
  auto [ours, theirs] = TRY(make_socket_pair());
  const pid_t pid =
      TRY(spawn_program(program, theirs.get(), TRY(open_at(AT_FDCWD, "/dev/null", O_WRONLY)).get()));
  return std::pair(pid, Channel(std::move(ours)));
}

void GpuDriver::send(const Fields& request) {
  DriverSubjects subjects = {request.encode() + visible_gpu_};
  is_refused_ = is_driver_stuck_on(subjects);
  if (is_refused_) return;
  deadline_ = std::chrono::steady_clock::now() + patience_;
  if (!child_) {
    Result<std::pair<pid_t, Channel>> started = start_driver_process(visible_gpu_);
    if (!started) return void(channel_ = started.error());
    child_.emplace(started->first);
    channel_ = std::move(started->second);
  }
  child_->set_subjects(std::move(subjects));
  (void)channel_->send(request);
}

Result<Fields> GpuDriver::receive() {
  if (is_refused_) return Error{"an earlier call into the driver is stuck in the kernel", kDriversFault};
  if (!channel_) return channel_.error();
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(deadline_ - std::chrono::steady_clock::now());
  Result<ChannelMessage> answer =
      channel_->receive_blocking(static_cast<int>(std::max<std::int64_t>(left.count(), 1)));
  if (answer && answer->fields.has("error")) return Error{answer->fields.text("error"), kDriversFault};
  if (answer) return std::move(answer->fields);
  stop();
  return Error{answer.error().code == ETIMEDOUT
                   ? fmt::format("the driver has not answered in {} s", patience_.count())
                   : "the driver has crashed",
               kDriversFault};
}

Result<Fields> GpuDriver::ask(const Fields& request) {
  send(request);
  return receive();
}

void GpuDriver::stop() {
  if (child_) child_->end();
  child_.reset();
  channel_ = Error{};
}

Fields driver_request(std::string_view kind) { return Fields().add("ask", std::string(kind)); }

Result<std::vector<Gpu>> gpus_in(const Result<Fields>& answer) {
  return read_fields<std::vector<Gpu>>(TRY(answer), kGpuListFields);
}

Fields meter_request(const std::vector<std::string>& handles) {
  return driver_request("meter").add_list("handle", handles);
}

std::vector<GpuUse> uses_in(const Fields& answer) {
  return read_fields<std::vector<GpuUse>>(answer, kUseListFields).value_or({});
}

}  // namespace startd::probes
