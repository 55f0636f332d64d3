// Plans jobs with the real features, on a described node.
#pragma once

#include "agent/job/features/list.h"
#include "tests/unit/job/helpers.h"
#include "tests/unit/slots/fixtures.h"

namespace startd::job {

inline const JobSite kTransferred{"/box", true};
inline const JobSite kInPlace{"/box", false};

struct Planner {
  explicit Planner(const slots::Knobs& knobs = {}, const std::vector<probes::Gpu>& gpus = {},
                   const Privileges& keeper = {.switches_users = true, .mounts = true})
      : test_node(slots::kTwoNodes, knobs, gpus),
        node{test_node.machine, test_node.settings,
             std::make_shared<const slots::Layout>(test_node.layout())},
        features({node, keeper}) {}

  Result<JobPlan> try_plan(const std::string& job, const JobSite& site = kTransferred) const {
    const classad::Ad slot = ad_of(
        R"(Name = "slot1_2@node"; MachineResources = "Cpus Fpga"; AssignedFpga = "f0"; FileSystemDomain = "nfs")");
    return features.plan(
        {ad_of(R"(Cmd = "/home/bin/run"; Iwd = "/home/work"; )" + job), slot, allocation, site, "/home/ann"});
  }
  JobPlan plan(const std::string& job, const JobSite& site = kTransferred) const {
    return must(try_plan(job, site));
  }

  slots::TestNode test_node;
  node::Node node;
  Features features;
  slots::Allocation allocation{.resources = {.cpus = 4, .memory_mib = 100}, .cpus = slots::cpu_list("4-7")};
};

inline guard::JobSpec command_of(const std::string& job, const JobSite& site = kTransferred) {
  static const Planner planner;
  return planner.plan(job, site).final_spec(site);
}

}  // namespace startd::job
