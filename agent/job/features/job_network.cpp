// NO_JOB_NETWORKING. agent/root/supervisor/job_network.h carries it out.
#include "agent/job/features/site_limits.h"

namespace startd::job::features {
namespace {

struct JobNetworkSettings {
  config::OptionalExpr is_cut_off;
};

constexpr config::Knob kJobNetworkKnobs[] = {
    {"NO_JOB_NETWORKING",
     {config::KnobType::Syntax::expression},
     "",
     config::added_field<JobNetworkSettings, &JobNetworkSettings::is_cut_off>,
     "A job has only a loopback of its own. `TARGET` is the job. If plainly true, only jobs with "
     "`want_job_networking = false` start here."},
};

Support probe_job_network(const FeatureHost& host) {
  const SiteSwitch cuts = network_switch(host.node.settings);
  node::log_warnings(unmet_network_limits(host.node.settings, host.keeper));
  Support support;
  support.attributes.set("HasJobNetworking", !cuts.is_on_for_all());
  if (cuts.is_off() || !host.keeper.mounts) return support;
  support.step = [cuts](const JobFacts& facts, JobPlan& plan) -> Result<> {
    plan.spec.own_network = cuts.applies_to(facts.job, facts.slot);
    if (plan.spec.own_network && plan.spec.container) plan.spec.container->docker.network = "none";
    return {};
  };
  return support;
}

// As in HTCondor 25.14, a node without any network takes only the jobs that say that they can do without.
// In Docker, Chirp needs the node's. So do transfers, where a job's own plugins would run.
Support probe_needed_network(const FeatureHost& host) {
  const SiteSwitch cuts = network_switch(host.node.settings);
  if (cuts.is_off()) return {};
  if (!host.keeper.mounts) return {.is_missing = true, .not_needed = cuts.exempts()};
  return {
      .is_missing = true,
      .not_needed = fmt::format(
          R"ad(({} || TARGET.WantJobNetworking {} && TARGET.TransferPlugins =?= undefined && (TARGET.WantIOProxy =!= true || TARGET.DockerNetworkType =!= "host")))ad",
          cuts.exempts(), cuts.is_on_for_all() ? "=?= false" : "=!= true")};
}

}  // namespace

SiteSwitch network_switch(const config::Settings& settings) {
  return SiteSwitch(settings.added.get<JobNetworkSettings>().is_cut_off);
}

std::vector<config::Finding> unmet_network_limits(const config::Settings& settings,
                                                  const Privileges& keeper) {
  std::vector<config::Finding> findings;
  network_switch(settings).report_lack(
      settings, "NO_JOB_NETWORKING", keeper.mounts ? "" : "the agent is not root, or may not make namespaces",
      findings);
  return findings;
}

Feature job_network() { return {"jobs without a network", probe_job_network, kJobNetworkKnobs}; }

Feature needed_network() { return {"this job under its NO_JOB_NETWORKING", probe_needed_network}; }

}  // namespace startd::job::features
