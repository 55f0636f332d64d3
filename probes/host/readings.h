// Readings of this host that change while the agent runs. Each is cheap enough for every ad update.
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "probes/base/result.h"
#include "probes/host/input_devices.h"

namespace startd::probes {

// TotalLoadAvg: the mean over one minute.
Result<double> read_load_average();

// What is free or holds only file cache, in MiB. Nothing if the kernel does not tell.
std::optional<std::int64_t> read_available_memory(int numa_node);

struct DiskSpace {
  std::int64_t free_bytes = 0;  // what an ordinary user can still write
  std::int64_t total_bytes = 0;
  std::uint64_t device = 0;  // equal for folders of one file system
  std::int64_t free_inodes = 0;
  std::int64_t total_inodes = 0;  // 0 if there is no fixed number
};

// Of the file system that holds `path`, or would hold it if it were created.
Result<DiskSpace> read_disk_space(const std::string& path);
Result<DiskSpace> read_disk_space(int folder);

struct IdleSeconds {
  std::int64_t keyboard = 0;  // KeyboardIdle: since input on any terminal, remote ones too, or on the console
  std::int64_t console = 0;   // ConsoleIdle: since input on the machine's own keyboard or mouse
};

// Measures how long nobody has typed. Keep one and ask it repeatedly: a keyboard or mouse shows only as a
// count that has changed since the last reading. With no sign of input, the time counts from
// boot.
class IdleWatch {
 public:
  // `console_devices` is CONSOLE_DEVICES: names below /dev. `root` is put before every path.
  explicit IdleWatch(std::vector<std::string> console_devices, std::string root = "");

  void set_console_devices(std::vector<std::string> devices) { console_devices_ = std::move(devices); }
  IdleSeconds read(std::time_t now);

 private:
  std::vector<std::string> console_devices_;
  std::string root_;
  InputCounts input_counts_;
  std::time_t last_input_ = 0;
};

}  // namespace startd::probes
