// All features, as they were found on this node.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/job/features/feature.h"

namespace startd::job {

// Before any configuration is read.
void declare_feature_knobs();

class Features {
 public:
  Features() = default;
  explicit Features(const FeatureHost& host);

  // With SupportsJobFeatures.
  const classad::Ad& attributes() const { return attributes_; }
  // Fails with the code ENOTSUP for a job that needs what the node lacks.
  Result<JobPlan> plan(const JobFacts& facts) const;
  // The site's rules may turn the trial job away and still admit its users' jobs, so they are not asked.
  Result<JobPlan> plan_for_trial(const JobFacts& facts) const;

 private:
  struct Refusal {
    std::string_view feature;
    classad::Expr unless;
  };

  classad::Ad attributes_;
  std::vector<Refusal> refusals_;
  std::vector<PlanStep> steps_;
  std::map<int, std::vector<PlanStep>> steps_of_type_;  // where SLOT_TYPE_<N>.<knob> is set
};

// The feature that a clause of SupportsJobFeatures belongs to. Empty if none.
std::string_view feature_behind(const std::string& clause);

}  // namespace startd::job
