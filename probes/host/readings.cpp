#include "probes/host/readings.h"

#include <dirent.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <memory>

#include "probes/base/files.h"
#include "probes/base/text.h"
#include "probes/host/input_devices.h"

namespace startd::probes {
namespace {

// A terminal's access time is that of its last input.
std::time_t last_input_of(int folder, const char* device) {
  struct stat status {};
  return fstatat(folder, device, &status, 0) == 0 ? status.st_atime : 0;
}

std::time_t last_input_in(const std::string& path, bool (*is_terminal)(std::string_view name)) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  std::time_t last = 0;
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    if (is_terminal(entry->d_name)) last = std::max(last, last_input_of(dirfd(folder.get()), entry->d_name));
  }
  return last;
}

std::time_t last_terminal_input(const std::string& dev) {
  const auto is_number = [](std::string_view name) { return is_digit(name.front()); };
  // /dev/tty itself stands for the terminal of whoever opens it.
  const auto is_tty = [](std::string_view name) { return name.starts_with("tty") && name != "tty"; };
  return std::max(last_input_in(dev + "pts", is_number), last_input_in(dev, is_tty));
}

DiskSpace disk_space_of(const struct statvfs& status, const struct stat& folder) {
  const auto bytes = [&](fsblkcnt_t blocks) {
    // Some network file systems claim more than fits in 63 bits.
    const fsblkcnt_t most = INT64_MAX / std::max<unsigned long>(status.f_frsize, 1);
    return static_cast<std::int64_t>(std::min(blocks, most) * status.f_frsize);
  };
  const auto inodes = [](fsfilcnt_t count) {
    return static_cast<std::int64_t>(std::min<fsfilcnt_t>(count, INT64_MAX));
  };
  return {bytes(status.f_bavail), bytes(status.f_blocks), folder.st_dev, inodes(status.f_favail),
          inodes(status.f_files)};
}

}  // namespace

Result<double> read_load_average() {
  const std::string text = TRY(read_file("/proc/loadavg"));
  if (const auto load = parse_real(text.substr(0, text.find(' ')))) return *load;
  return fail("/proc/loadavg does not start with a number");
}

std::optional<std::int64_t> read_available_memory(int numa_node) {
  const Result<std::string> text =
      read_file(fmt::format("/sys/devices/system/node/node{}/meminfo", numa_node));
  if (!text) return std::nullopt;
  std::int64_t kib = 0;
  for (const std::string_view line : split_lines(*text)) {
    const std::vector<std::string> words = split(line);  // Node 0 MemFree: 1024 kB
    if (words.size() > 3 && (words[2] == "MemFree:" || words[2].ends_with("(file):")))
      kib += parse_integer(words[3]).value_or(0);
  }
  return kib / kKiB;
}

Result<DiskSpace> read_disk_space(const std::string& path) {
  std::string existing = path.empty() ? "." : path;
  struct statvfs status {};
  struct stat folder {};
  while (stat(existing.c_str(), &folder) != 0 || statvfs(existing.c_str(), &status) != 0) {
    const bool try_parent = errno == ENOENT || errno == ENOTDIR || errno == EACCES;
    if (!try_parent || existing == "/" || existing == ".")
      return fail_errno("cannot measure the disk of {}", path);
    const std::size_t slash = existing.rfind('/');
    existing = slash == std::string::npos ? "." : existing.substr(0, std::max<std::size_t>(slash, 1));
  }
  return disk_space_of(status, folder);
}

Result<DiskSpace> read_disk_space(int folder) {
  struct statvfs status {};
  struct stat info {};
  if (fstat(folder, &info) != 0 || fstatvfs(folder, &status) != 0) return fail_errno("cannot measure a disk");
  return disk_space_of(status, info);
}

IdleWatch::IdleWatch(std::vector<std::string> console_devices, std::string root)
    : console_devices_(std::move(console_devices)), root_(std::move(root)) {}

IdleSeconds IdleWatch::read(std::time_t now) {
  InputCounts counts = count_input_events(root_);
  if (shows_input(input_counts_, counts)) last_input_ = now;
  input_counts_ = std::move(counts);
  const std::string uptime = read_file(root_ + "/proc/uptime").value_or("");
  const std::time_t boot = now - parse_integer(uptime.substr(0, uptime.find('.'))).value_or(now);
  std::time_t console = std::max(boot, last_input_);
  for (const std::string& device : console_devices_) {
    const std::string path = root_ + (device.starts_with("/dev/") ? "" : "/dev/") + device;
    console = std::max(console, last_input_of(AT_FDCWD, path.c_str()));
  }
  const std::time_t keyboard = std::max(console, last_terminal_input(root_ + "/dev/"));
  return {std::max<std::int64_t>(0, now - keyboard), std::max<std::int64_t>(0, now - console)};
}

}  // namespace startd::probes
