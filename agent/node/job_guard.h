// From the configuration and a job's slot to the guard that holds it there. For local and pool jobs.
#pragma once

#include "agent/guard/enforcement.h"
#include "agent/guard/job_spec.h"
#include "agent/node/node.h"
#include "slots/carving/slot_manager.h"

namespace startd::node {

guard::CgroupOptions cgroup_options(const config::Settings& settings);

// For Request::movable. `is_safe`: the job's sched_setaffinity() calls can be filtered.
bool may_be_moved(const config::Settings& settings, const classad::Ad& job, bool is_safe);
bool may_borrow(const config::Settings& settings, const classad::Ad& job, bool is_safe);
// As they are now on this host.
slots::CrossingFacts crossing_facts(const Node& node);

// The slot's memory is the job's limit. Borrowed CPUs are the caller's to add.
guard::Guard make_guard(const Node& node, const slots::Allocation& slot, const classad::Ad& job,
                        bool is_safe);

}  // namespace startd::node
