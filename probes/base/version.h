#pragma once

#include <string_view>

namespace startd {

// This program's version, such as "1.2.0".
std::string_view version();

// The HTCondor release whose protocol we speak. Peers choose their dialect by it.
inline constexpr std::string_view kCondorShortVersion = "25.0.0";

// The value of the CondorVersion attribute.
std::string_view condor_version();

}  // namespace startd
