// What a host needs to give a sandbox a file system of its own.
#pragma once

#include <string>

namespace startd::guard {

inline constexpr const char* kLoopControl = "/dev/loop-control";

// The path of mkfs.ext4, also if there is none.
std::string find_mkfs();
// Why a process that may mount can make no such file system here. Empty if nothing is known against it.
std::string why_no_volumes(bool encrypted);

}  // namespace startd::guard
