// This host apart from its processors: system, names, addresses and memory. Private to the probes.
// `root` is put before every path.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "probes/machine.h"

namespace startd::probes {

Utsname read_utsname();
// HTCondor's Arch for what `uname -m` prints.
std::string condor_arch(std::string_view machine);
OperatingSystem read_operating_system(const std::string& root = "");

// The addresses of the interfaces that are up.
std::vector<std::string> read_interface_addresses();
HostNames host_names(const std::string& nodename, const std::vector<std::string>& addresses,
                     const std::string& root = "");

struct MemorySizes {
  std::int64_t ram_bytes = 0;
  std::int64_t swap_bytes = 0;
};
MemorySizes read_memory_sizes(const std::string& root = "");

// The trimmed rest of the first line that starts with `key`; empty if there is none.
std::string_view value_after(std::string_view text, std::string_view key);
// In a mask of /proc/PID/status, such as "SigCgt:".
bool lists_signal(std::string_view status, std::string_view mask, int signal);

}  // namespace startd::probes
