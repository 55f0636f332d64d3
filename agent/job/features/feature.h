// Something that a node can do for a job. Each feature is one file here, and one line in list.cpp.
//
// probe() decides everything at once: a feature that the node has brings its attributes and its step, and one
// that it lacks brings its clause into the slots' Requirements. No plan is made for a job that fails a
// clause.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "agent/job/plan.h"
#include "agent/node/node.h"
#include "probes/host/privileges.h"
#include "slots/settings/knob.h"

namespace startd::job {

// What a probe may look at. It is gone before any step runs, so a step copies what it needs.
struct FeatureHost {
  const node::Node& node;
  Privileges keeper;  // what supervisors may do
};

// A failure holds the job, with that message.
using PlanStep = std::function<Result<>(const JobFacts&, JobPlan&)>;

struct Support {
  PlanStep step;
  classad::Ad attributes;  // for the slots' ads
  bool is_missing = false;
  std::string not_needed;  // in place of the feature's, where the site's configuration decides
};

struct Feature {
  std::string_view name;  // as in "this node does not support NAME"
  // Called at the start and at each reconfiguration, and may block. Null: no node has the feature.
  Support (*probe)(const FeatureHost&) = nullptr;
  // Its own, read through `settings.added`. One that `agent run` or the keeper reads too is in
  // slots/settings.
  std::span<const config::Knob> knobs = {};
  // True of a TARGET that can do without it; empty if none can. A pool sorts its jobs into autoclusters by
  // each attribute named here, so one of free text, such as a path, belongs inside eval("...").
  std::string_view not_needed = {};
};

}  // namespace startd::job
