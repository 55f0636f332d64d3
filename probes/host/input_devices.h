// Counters that move when someone uses this machine's keyboard or mouse.
//
// They need no privilege and no display server, and tell nothing of what was typed.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace startd::probes {

using InputCounts = std::map<std::string, std::int64_t>;  // by device

// Of PS/2, I2C, USB and Bluetooth devices. `root` is put before every path.
InputCounts count_input_events(const std::string& root);

// A device that comes or goes is no input: a server's management controller does that by itself.
bool shows_input(const InputCounts& before, const InputCounts& after);

}  // namespace startd::probes
