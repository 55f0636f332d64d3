// The text of `agent status`: the node, its CPU map, and a line for each slot or, if they do not fit, for
// each owner.
#pragma once

#include <optional>
#include <string>

#include "agent/cli/cpu_map.h"
#include "agent/daemon/control/control_client.h"
#include "probes/host/pressure.h"

namespace startd::cli {

struct NodeView {
  bool has_daemon = false;
  daemon::DaemonStatus status;  // without a daemon, the slots are those of the caller's own runs
  std::vector<probes::Pressure> pressure;
};

// Without `rows`, every slot has its line.
std::string draw_status(const NodeView& view, const probes::Machine& machine, const TerminalStyle& style,
                        std::optional<int> rows);

}  // namespace startd::cli
