#pragma once

#include "agent/daemon/slot_table.h"
#include "agent/job/plan.h"
#include "agent/root/supervisor/supervisor_link.h"

namespace startd::daemon {

// A static slot has a share of the disk whatever its job wants, so only the request counts.
std::int64_t promised_disk_kib(const classad::Ad& job, const slots::Allocation& allocation);

// Adds what a supervisor must know of the job's container and disk before its input arrives, and the room
// that the cache of images has to leave to the node's jobs.
void add_container_needs(root::LaunchRequest& request, const job::JobPlan& plan, SlotTable& table);

}  // namespace startd::daemon
