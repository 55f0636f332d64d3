#include "agent/daemon/setup.h"

#include "agent/node/environment.h"
#include "probes/base/log.h"
#include "slots/settings/check.h"

namespace startd::daemon {

Result<Setup> prepare(probes::Machine machine, config::Settings settings, const Privileges& keeper) {
  slots::Inventory inventory = TRY(node::take_inventory(machine, settings));
  Setup setup{TRY(node::make_node(std::move(machine), std::move(settings), std::move(inventory)))};
  setup.user_maps = config::read_site_maps(*setup.node.settings.config);
  setup.features = job::Features({setup.node, keeper});
  const config::JobSettings& jobs = setup.node.settings.jobs;
  if (jobs.url_transfers && !setup.node.settings.pool.collectors.empty()) {
    setup.plugins = job::discover_plugins(
        {.paths = jobs.transfer_plugins, .environment = node::inheritable_environment()});
  }
  return setup;
}

Result<Setup> prepare_again(const std::string& config, const Privileges& keeper) {
  config::Settings settings = TRY(config::compile(TRY(config::Config::decode(config))));
  return prepare(TRY(node::probe({})), std::move(settings), keeper);
}

void log_findings(const Setup& setup) {
  node::log_warnings(config::startup_warnings(*setup.node.settings.config));
  node::log_warnings(setup.node.layout->findings);
  node::log_warnings(setup.user_maps.findings);
  for (const std::string& problem : setup.plugins.problems) log::warning("{}", problem);
}

std::string needs_restart(const config::Settings& before, const config::Settings& after) {
  std::vector<std::string> knobs;
  for (const char* knob : {"BASE_CGROUP", "BIND_ALL_INTERFACES", "CONDOR_IDS", "ENABLE_IPV4", "ENABLE_IPV6",
                           "LOG", "NETWORK_INTERFACE", "PREFER_IPV4", "PRIVATE_NETWORK_NAME", "RUN",
                           "SHARED_PORT_PORT", "SPOOL", "TCP_FORWARDING_HOST"}) {
    if (before.config->value(knob).value_or("") != after.config->value(knob).value_or(""))
      knobs.emplace_back(knob);
  }
  if (before.pool.collectors.empty() != after.pool.collectors.empty())
    knobs.emplace_back("joining or leaving a pool");
  return knobs.empty() ? "" : fmt::format("a restart is needed for {}", join(knobs, ", "));
}

}  // namespace startd::daemon
