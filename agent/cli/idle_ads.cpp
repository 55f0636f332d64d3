#include "agent/cli/idle_ads.h"

#include "agent/guard/enforcement.h"
#include "agent/job/features/list.h"
#include "agent/job/transfer/plugins.h"
#include "agent/node/job_guard.h"
#include "probes/base/log.h"
#include "slots/config/load.h"

namespace startd::cli {
namespace {

std::string transfer_methods_of(const config::JobSettings& settings) {
  if (!settings.url_transfers) return "";
  const job::Plugins plugins = job::discover_plugins(
      {.paths = settings.transfer_plugins, .environment = config::current_environment()});
  for (const std::string& problem : plugins.problems) log::warning("{}", problem);
  return plugins.advertised_methods();
}

}  // namespace

slots::AdBuilder idle_ad_builder(const node::Node& node) {
  const slots::Abilities abilities{
      .cpu_enforcement =
          std::string(guard::to_string(guard::probe_enforcement(node::cgroup_options(node.settings)))),
      .transfer_methods = transfer_methods_of(node.settings.jobs),
      .of_features = job::Features({node, privileges()}).attributes()};
  probes::IdleWatch idle(node.settings.owner.console_devices);
  return {node.machine, node.settings, *node.layout, abilities, node::take_readings(node, idle)};
}

}  // namespace startd::cli
