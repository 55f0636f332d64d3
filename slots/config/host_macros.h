// The macros that describe the host: DETECTED_*, names, addresses and the platform.
#pragma once

#include "probes/base/result.h"
#include "slots/config/load.h"
#include "slots/config/reader.h"

namespace startd::config {

// Before the first file.
Result<> define_host_macros(Reader& reader, const HostFacts& host, const Environment& environment);

// After the last definition: those that follow knobs such as COUNT_HYPERTHREAD_CPUS and NETWORK_HOSTNAME.
Result<> update_host_macros(Reader& reader, const HostFacts& host, const Environment& environment);

}  // namespace startd::config
