// A machine that is described without memory is given this host's.
#pragma once

#include <algorithm>

#include "agent/node/node.h"
#include "probes/base/log.h"
#include "probes/base/text.h"

namespace startd::cli {

inline bool borrows_hosts_memory(const node::Node& node) {
  const auto has_memory = [](const probes::NumaNode& each) { return each.memory_bytes > 0; };
  if (!node.machine.described || std::ranges::any_of(node.machine.topology.numa_nodes, has_memory))
    return false;
  const std::optional<config::Macro> knob = node.settings.config->find("MEMORY");
  return node.settings.hardware.memory_mib.value_or(0) <= 0 ||
         (knob && to_upper(knob->raw).find("DETECTED_MEMORY") != std::string::npos);
}

inline void warn_of_borrowed_memory(const node::Node& node) {
  if (!borrows_hosts_memory(node)) return;
  log::warning(
      "the described machine has no memory, so this host's {} stand in; give its own with -D MEMORY=MiB",
      format_size(node.machine.memory_bytes));
}

}  // namespace startd::cli
