// A machine, its configuration and the slots that they give: where every command and the daemon start.
//
// load_node() does it all. The steps can be called one by one: the root keeper stops after load_config(), and
// the daemon does the rest from the Config that it is sent, again on reconfiguration and CPU hotplug.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/node/node_source.h"
#include "probes/base/result.h"
#include "probes/host/readings.h"
#include "probes/machine.h"
#include "slots/ads/slot_ad.h"
#include "slots/settings/settings.h"
#include "slots/sizing/layout.h"

namespace startd::node {

struct Node {
  probes::Machine machine;
  config::Settings settings;  // settings.config is the Config
  std::shared_ptr<const slots::Layout> layout;
};

// Who hands out no GPU can spare the seconds that it takes to start CUDA on each.
enum class Gpus { tried, only_listed };

// Logs the likely typos and old names of the configuration, and the layout's warnings.
Result<Node> load_node(const NodeSource& source);

// Its two halves.
struct Configured {
  probes::Machine machine;
  config::Settings settings;
};
Result<Configured> load_settings(const NodeSource& source);
Result<Node> load_slots(Configured configured, Gpus gpus = Gpus::tried);

// For a command that may need no more than the configuration. This host's processors are probed once, and
// only if a macro counts them or `machine` is called.
struct Unprobed {
  config::Config config;
  std::function<const Result<probes::Machine>&()> machine;
};
Result<Unprobed> load_unprobed(const NodeSource& source);
Result<Configured> compile_settings(Unprobed unprobed);

Result<probes::Machine> probe(const NodeSource& source);
Result<config::Config> load_config(const NodeSource& source, const probes::Machine& machine);
void log_warnings(const std::vector<config::Finding>& findings);

// Finds this host's GPUs and runs the inventory scripts, as the calling user. Blocks.
Result<slots::Inventory> take_inventory(const probes::Machine& machine, const config::Settings& settings,
                                        Gpus gpus = Gpus::tried);
// Every folder that a slot may have its sandboxes in.
std::vector<std::string> execute_folders(const config::Settings& settings);
// Every folder that MOUNT_UNDER_SCRATCH spells out. A job can be given no other.
std::vector<std::string> scratch_mounts(const config::Settings& settings);
// The free space of each EXECUTE folder. Blocks.
slots::Volumes measure_volumes(const config::Settings& settings);
// For slots::size_slots() and slots::check_slots(). Measures the volumes unless they are given.
slots::Hardware survey(const probes::Machine& machine, const config::Settings& settings,
                       slots::Inventory inventory, std::optional<slots::Volumes> volumes = std::nullopt);
// survey() and size_slots().
Result<Node> make_node(probes::Machine machine, config::Settings settings, slots::Inventory inventory,
                       std::optional<slots::Volumes> volumes = std::nullopt);

// The clock, load and idle times now. The caller adds start_time, job_load, free disk and the benchmark.
slots::Readings take_readings(const Node& node, probes::IdleWatch& idle);

}  // namespace startd::node
