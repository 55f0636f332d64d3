// Which container a job runs in, and what it has there. Pure.
#pragma once

#include <map>
#include <string>

#include "agent/job/plan.h"
#include "agent/node/container_settings.h"

namespace startd::job {

// What the configuration says.
struct ContainerSite {
  struct Volume {
    std::string mount;
    config::OptionalExpr condition;
  };

  node::ContainerSettings knobs;
  std::string singularity;
  Environment runtime_environment;
  std::map<std::string, Volume> volumes;
};

// For a knob that says whether a job is put in a container. It also takes yes and no.
classad::Expr as_condition(const config::OptionalExpr& knob);

// Leaves a job that is to run without a container as it is. Fails with ENOTSUP if the site is to blame, and
// with kNoImage if it only lacks an image for this job.
Result<> plan_container(const ContainerSite& site, const JobFacts& facts, JobPlan& plan);

}  // namespace startd::job
