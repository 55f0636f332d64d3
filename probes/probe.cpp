#include "probes/probe.h"

#include "probes/layout.h"

namespace startd::probes {

Result<Topology> load_topology(const std::string& description) {
  return TRY(read_described_layout(description)).topology;
}

}  // namespace startd::probes
