#pragma once

#include "agent/daemon/slot_table.h"
#include "agent/job/plan.h"
#include "agent/root/supervisor/supervisor_link.h"

namespace startd::daemon {

// Adds what a supervisor must know of the job's container and disk before its input arrives, and the room
// that the cache of images has to leave to the node's jobs.
void add_container_needs(root::LaunchRequest& request, const job::JobPlan& plan, SlotTable& table);

}  // namespace startd::daemon
