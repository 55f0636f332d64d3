#include "agent/daemon/setup.h"

#include "agent/job/transfer/plugin_setup.h"
#include "probes/base/log.h"
#include "probes/base/time_limit.h"
#include "slots/settings/check.h"

namespace startd::daemon {
namespace {

struct Stock {
  DiskSizes disks;
  Result<slots::Inventory> inventory;
};

Stock take_stock(const probes::Machine& machine, const config::Settings& settings) {
  return {{node::measure_volumes(settings)}, node::take_inventory(machine, settings)};
}

Stock take_stock_within(std::chrono::seconds limit, const probes::Machine& machine,
                        const config::Settings& settings) {
  Result<Stock> stock = call_within(
      limit, [machine, settings] { return take_stock(machine, settings); },
      fail("an inventory script, a GPU or the disk of EXECUTE has not answered in {} s", limit.count()));
  return stock ? *std::move(stock) : Stock{{}, stock.error()};
}

// A script or a driver that fails for a moment must not cost the node devices that its jobs are using.
Result<slots::Inventory> require_held(slots::Inventory inventory, const config::Settings& settings,
                                      const slots::Resources& held) {
  for (const config::MachineResource& knobs : settings.sizing.resources) {
    const slots::CustomResource* found = inventory.find(knobs.name);
    const bool is_lost =
        knobs.quantity.empty() && (found == nullptr || (found->quantity <= 0 && !found->is_named()));
    if (is_lost && held.amount_of(knobs.name) > 0)
      return fail("{}: no {} can be found, although running jobs hold some", knobs.origin.describe(),
                  knobs.name);
  }
  return inventory;
}

}  // namespace

Setup prepare(probes::Machine machine, config::Settings settings, const SetupOptions& options) {
  settings = options.remote_knobs.applied_to(std::move(settings));
  Stock stock = options.patience ? take_stock_within(*options.patience, machine, settings)
                                 : take_stock(machine, settings);
  if (stock.inventory) stock.inventory = require_held(*std::move(stock.inventory), settings, options.held);
  if (stock.disks.volumes.empty()) stock.disks = options.disks_under_jobs;
  stock.disks.keep(options.disks_under_jobs);
  const slots::Hardware hardware =
      node::survey(machine, settings, stock.inventory.value_or({}), stock.disks.volumes);
  Result<slots::Layout> sized =
      stock.inventory ? slots::size_slots(hardware, settings) : stock.inventory.error();
  std::string fault = sized ? "" : sized.error().message;
  auto layout = std::make_shared<const slots::Layout>(sized ? *std::move(sized)
                                                            : slots::closed_layout(hardware, settings));

  Setup setup{.node = {std::move(machine), std::move(settings), std::move(layout)},
              .disks = std::move(stock.disks),
              .fault = std::move(fault)};
  setup.user_maps = config::read_site_maps(*setup.node.settings.config);
  setup.features = job::Features({setup.node, options.keeper});
  if (!setup.node.settings.pool.collectors.empty())
    setup.plugins = job::find_plugins(setup.node.settings, job::TestUrls::fetched);
  return setup;
}

Result<Setup> prepare_again(const std::string& config, const SetupOptions& options) {
  config::Settings settings = TRY(config::compile(TRY(config::decode(config))));
  return prepare(TRY(node::probe({})), std::move(settings), options);
}

void log_findings(const Setup& setup) {
  node::log_warnings(config::startup_warnings(*setup.node.settings.config));
  node::log_warnings(setup.node.layout->findings);
  node::log_warnings(setup.user_maps.findings);
  for (const std::string& problem : setup.plugins.problems) log::warning("{}", problem);
}

std::string needs_restart(const config::Settings& before, const config::Settings& after) {
  std::vector<std::string> knobs;
  for (const char* knob : {"ALLOW_CLIENT",
                           "DENY_CLIENT",
                           "LOWPORT",
                           "HIGHPORT",
                           "OUT_LOWPORT",
                           "OUT_HIGHPORT",
                           "USE_SHARED_PORT",
                           "BASE_CGROUP",
                           "BIND_ALL_INTERFACES",
                           "CONDOR_IDS",
                           "ENABLE_IPV4",
                           "ENABLE_IPV6",
                           "LOG",
                           "NETWORK_INTERFACE",
                           "PREFER_IPV4",
                           "PRIVATE_NETWORK_NAME",
                           "RUN",
                           "SHARED_PORT_PORT",
                           "SPOOL",
                           "TCP_FORWARDING_HOST"}) {
    if (before.config->value(knob).value_or("") != after.config->value(knob).value_or(""))
      knobs.emplace_back(knob);
  }
  if (before.pool.collectors.empty() != after.pool.collectors.empty())
    knobs.emplace_back("joining or leaving a pool");
  return knobs.empty() ? "" : fmt::format("a restart is needed for {}", join(knobs, ", "));
}

}  // namespace startd::daemon
