// Where a node's configuration and hardware description come from: the options every command takes.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace startd::node {

struct NodeSource {
  std::optional<std::string> config_file;
  std::vector<std::string> overrides;  // KNOB=VALUE
  std::optional<std::string> topology;
  std::optional<std::string> cpuid;
  std::optional<std::string> cpuinfo;

  bool describes_other_machine() const { return topology || cpuid || cpuinfo; }
};

}  // namespace startd::node
