#include "probes/gpu/kernel_files.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <charconv>

#include "probes/base/files.h"
#include "probes/base/text.h"
#include "probes/gpu/gpu_ids.h"
#include "probes/host/host.h"

namespace startd::probes {
namespace {

constexpr unsigned kNvidiaMajor = 195;
constexpr unsigned kDrmMajor = 226;

std::string gpu_file(const std::string& path) { return std::string(trim(read_file(path).value_or(""))); }

template <typename Number = unsigned>
std::optional<Number> unsigned_in(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() ? std::optional(number) : std::nullopt;
}

// `device` is a folder in /sys.
std::vector<DeviceNode> drm_nodes(const std::string& device) {
  std::vector<DeviceNode> nodes;
  for (const std::string& name : list_folder(device + "/drm").value_or({})) {
    for (const std::string_view kind : {"card", "renderD"}) {
      const auto minor = name.starts_with(kind) ? unsigned_in(name.substr(kind.size())) : std::nullopt;
      if (minor) nodes.push_back({makedev(kDrmMajor, *minor), "/dev/dri/" + name});
    }
  }
  return nodes;
}

// The kernel chooses it anew at each boot. A container's /proc may not tell.
std::optional<unsigned> caps_major(const std::string& node, const std::string& root) {
  for (const std::string& line : split(gpu_file(root + "/proc/devices"), "\n")) {
    if (line.ends_with(" nvidia-caps")) return unsigned_in(line);
  }
  struct stat info {};
  return stat((root + node).c_str(), &info) == 0 ? std::optional(major(info.st_rdev)) : std::nullopt;
}

std::string amd_device_folder(const std::string& handle, const std::string& root) {
  return fmt::format("{}/sys/class/drm/{}/device", root, handle);
}

std::optional<std::int64_t> amd_memory_mib(const std::string& node) {
  std::uint64_t bytes = 0;
  for (const std::string& name : list_folder(node + "/mem_banks").value_or({})) {
    const std::string bank = gpu_file(fmt::format("{}/mem_banks/{}/properties", node, name));
    bytes += unsigned_in<std::uint64_t>(value_after(bank, "size_in_bytes ")).value_or(0);
  }
  return bytes > 0 ? std::optional<std::int64_t>(bytes / kMiB) : std::nullopt;
}

// Nothing for a CPU's node, and for a GPU that our cgroup may not open.
std::optional<Gpu> read_amd_node(const std::string& node, const std::string& root) {
  const std::string properties = gpu_file(node + "/properties");
  const auto number = [&](std::string_view key) {
    return unsigned_in(value_after(properties, key)).value_or(0);
  };
  const unsigned render = number("drm_render_minor ");
  if (number("simd_count ") == 0 || render == 0) return std::nullopt;
  const unsigned location = number("location_id ");
  Gpu gpu{.pci_bus_id = pci_bus_id(number("domain "), (location >> 8) & 0xff, (location >> 3) & 0x1f, 0),
          .memory_mib = amd_memory_mib(node),
          .clock_mhz = number("max_engine_clk_fcompute "),
          .compute_units = static_cast<int>(number("simd_count ") / std::max(1U, number("simd_per_cu "))),
          .warp_size = static_cast<int>(number("wave_front_size ")),
          .is_amd = true,
          .handle = fmt::format("renderD{}", render)};
  const std::string device = amd_device_folder(gpu.handle, root);
  if (const unsigned target = number("gfx_target_version "); target != 0) {  // 90402 is gfx942
    gpu.capability = parse_real(fmt::format("{}.{}", target / 10000, target / 100 % 100));
    gpu.name = fmt::format("gfx{}{:x}{:x}", target / 10000, target / 100 % 100, target % 100);
  }
  if (const std::string name = gpu_file(device + "/product_name"); !name.empty()) gpu.name = printable(name);
  if (const auto id = unsigned_in<std::uint64_t>(value_after(properties, "unique_id ")); id > 0U)
    gpu.rocm_uuid = fmt::format("GPU-{:016x}", *id);
  gpu.nodes = drm_nodes(device);
  if (gpu.nodes.empty()) gpu.nodes = {{makedev(kDrmMajor, render), "/dev/dri/" + gpu.handle}};
  return gpu;
}

}  // namespace

std::vector<Gpu> list_nvidia_cards(const std::string& root) {
  std::vector<Gpu> cards;
  for (const std::string& address : list_folder(root + kNvidiaGpusFolder).value_or({})) {
    const std::string about = gpu_file(fmt::format("{}{}/{}/information", root, kNvidiaGpusFolder, address));
    const std::optional<unsigned> minor = unsigned_in(value_after(about, "Device Minor:"));
    if (!minor) continue;
    Gpu& card = cards.emplace_back(
        Gpu{.pci_bus_id = printable(to_upper(address)), .nodes = nvidia_nodes(*minor, address, root)});
    if (const std::string_view model = value_after(about, "Model:"); !model.empty())
      card.name = printable(model);
    // It is all question marks until the card has been used.
    const std::string_view uuid = value_after(about, "GPU UUID:");
    if (!uuid.empty() && uuid.find('?') == std::string_view::npos) card.uuid = printable(bare_uuid(uuid));
  }
  return cards;
}

std::vector<DeviceNode> nvidia_nodes(unsigned minor, const std::string& pci_bus_id, const std::string& root) {
  std::vector<DeviceNode> nodes =
      drm_nodes(fmt::format("{}/sys/bus/pci/devices/{}", root, to_lower(pci_bus_id)));
  nodes.push_back({makedev(kNvidiaMajor, minor), fmt::format("/dev/nvidia{}", minor)});
  return nodes;
}

std::vector<DeviceNode> mig_nodes(unsigned minor, unsigned gpu_instance, unsigned compute_instance,
                                  const std::string& root) {
  const std::string table = gpu_file(root + "/proc/driver/nvidia-caps/mig-minors");
  std::vector<DeviceNode> nodes;
  for (const std::string& below : {std::string(), fmt::format("ci{}/", compute_instance)}) {
    const auto cap =
        unsigned_in(value_after(table, fmt::format("gpu{}/gi{}/{}access ", minor, gpu_instance, below)));
    const std::string path = fmt::format("/dev/nvidia-caps/nvidia-cap{}", cap.value_or(0));
    if (const auto driver = cap ? caps_major(path, root) : std::nullopt)
      nodes.push_back({makedev(*driver, *cap), path});
  }
  return nodes;
}

std::vector<Gpu> list_amd_gpus(const std::string& root) {
  std::vector<std::string> names = list_folder(root + kAmdNodesFolder).value_or({});
  std::ranges::stable_sort(names, {}, &std::string::size);  // as numbers
  std::vector<Gpu> gpus;
  for (const std::string& name : names) {
    std::optional<Gpu> gpu = read_amd_node(fmt::format("{}{}/{}", root, kAmdNodesFolder, name), root);
    if (!gpu) continue;
    gpu->ordinal = static_cast<int>(gpus.size());
    gpus.push_back(*std::move(gpu));
  }
  // The partitions of a GPU may have one id.
  const std::vector<Gpu> found = gpus;
  for (Gpu& gpu : gpus) {
    if (std::ranges::count(found, gpu.rocm_uuid, &Gpu::rocm_uuid) > 1) gpu.rocm_uuid.clear();
  }
  return gpus;
}

GpuSample sample_amd_gpu(const std::string& handle, const std::string& root) {
  const std::string device = amd_device_folder(handle, root);
  GpuSample sample{.has_failed = !list_folder(device)};
  if (const auto percent = parse_real(gpu_file(device + "/gpu_busy_percent"))) sample.busy = *percent / 100;
  if (const auto bytes = parse_integer(gpu_file(device + "/mem_info_vram_used")))
    sample.memory_mib = *bytes / kMiB;
  for (const std::string& monitor : list_folder(device + "/hwmon").value_or({})) {
    for (const char* file : {"power1_input", "power1_average"}) {
      if (const auto microwatts = parse_real(gpu_file(fmt::format("{}/hwmon/{}/{}", device, monitor, file))))
        sample.watts = *microwatts / 1e6;
    }
  }
  return sample;
}

// hwloc reads this same file to place a device, but only after listing every device of the machine.
CpuSet cpus_near_device(const std::string& pci_bus_id, const std::string& root) {
  const std::string path = fmt::format("{}/sys/bus/pci/devices/{}/local_cpulist", root, to_lower(pci_bus_id));
  return CpuSet::parse(read_file(path).value_or("")).value_or({});
}

}  // namespace startd::probes
