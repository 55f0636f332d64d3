// From the configuration and a job's slot to the guard that holds it there. For local and pool jobs.
#pragma once

#include "agent/guard/enforcement.h"
#include "agent/guard/job_spec.h"
#include "agent/local/slot_grant.h"
#include "agent/node/node.h"
#include "slots/carving/slot_manager.h"

namespace startd::node {

launch::CgroupOptions cgroup_options(const config::Settings& settings);

// For Request::movable. `is_safe`: the job's sched_setaffinity() calls can be disabled.
bool may_be_moved(const config::Settings& settings, const classad::Ad& job, bool is_safe);
bool may_borrow(const config::Settings& settings, const classad::Ad& job, bool is_safe);

// The slot's memory is the job's limit. Borrowed CPUs are the caller's to add.
launch::Guard make_guard(const Node& node, const slots::Allocation& slot, const classad::Ad& job,
                         bool is_safe);

// The ad of a local job before it has a slot, over which ASSIGN_CPU_AFFINITY and the like are evaluated.
classad::Ad local_job_ad(const RunRequest& request);
slots::Request local_slot_request(const config::Settings& settings, const RunRequest& request);
// All but the hold.
SlotGrant local_slot_grant(const Node& node, const slots::SlotManager& manager, const slots::Allocation& slot,
                           const RunRequest& request);

}  // namespace startd::node
