#include "probes/base/version.h"

namespace startd {

std::string_view version() { return STARTD_VERSION; }

std::string_view condor_version() {
  return "$CondorVersion: 25.0.0 2025-09-29 BuildID: startd-agent-" STARTD_VERSION " $";
}

}  // namespace startd
