// The ads that a node has before any job arrives, for the commands that work without a daemon.
#pragma once

#include "agent/node/node.h"
#include "slots/ads/slot_ad.h"

namespace startd::cli {

slots::AdBuilder idle_ad_builder(const node::Node& node);

}  // namespace startd::cli
