#include "agent/cli/idle_ads.h"

#include "agent/guard/enforcement.h"
#include "agent/job/features/list.h"
#include "agent/job/transfer/plugin_setup.h"
#include "agent/node/job_guard.h"
#include "probes/base/log.h"

namespace startd::cli {

slots::AdBuilder idle_ad_builder(const node::Node& node) {
  const job::Plugins plugins = job::find_plugins(node.settings, job::TestUrls::ignored);
  for (const std::string& problem : plugins.problems) log::warning("{}", problem);
  const slots::Abilities abilities{
      .cpu_enforcement =
          std::string(guard::to_string(guard::probe_enforcement(node::cgroup_options(node.settings)))),
      .transfer_methods = plugins.advertised_methods(),
      .of_features = job::Features({node, privileges()}).attributes(),
      .of_plugins = plugins.attributes};
  probes::IdleWatch idle(node.settings.owner.console_devices);
  return {node.machine, node.settings, *node.layout, abilities, node::take_readings(node, idle)};
}

}  // namespace startd::cli
