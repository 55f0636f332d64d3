// Reads the value of SLOT_TYPE_<n>, such as "cpus=2, memory=8G, GPUs=1:Capability > 8, 25%".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"
#include "slots/classad/expr.h"
#include "slots/sizing/resources.h"

namespace startd::slots {

struct Share {
  enum class Kind { automatic, fraction, absolute };

  Kind kind = Kind::automatic;
  double value = 0;  // an absolute one is in the resource's own unit

  bool operator==(const Share&) const = default;
};

struct Shares {
  Share cpus;
  Share memory;
  Share disk;
  Share swap;
  ByResource<Share> custom;  // an entry for each resource of the inventory
  ByResource<classad::Expr> constraints;
  std::vector<std::string> warnings;
};

Result<Shares> parse_shares(std::string_view text, const Inventory& inventory);

}  // namespace startd::slots
