// The slow half of taking up a configuration: GPUs, inventory scripts, user maps and transfer plugins. It
// blocks, and shares nothing with the loop, so a reconfiguration runs it on a thread.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "agent/daemon/remote_knobs.h"
#include "agent/daemon/store/disk_sizes.h"
#include "agent/job/features/list.h"
#include "agent/job/transfer/plugins.h"
#include "agent/node/node.h"
#include "slots/settings/site_maps.h"

namespace startd::daemon {

struct Setup {
  node::Node node;
  config::SiteMaps user_maps;
  job::Plugins plugins;
  job::Features features;
  DiskSizes disks;
  std::string fault;  // why the slots could not be sized; they then offer nothing
};

struct SetupOptions {
  Privileges keeper;
  DiskSizes disks_under_jobs;                    // as they were known, if jobs have files on them now
  std::optional<std::chrono::seconds> patience;  // with devices and disks that do not answer
  RemoteKnobs remote_knobs;
  slots::Resources held;  // by running jobs
};

Setup prepare(probes::Machine machine, config::Settings settings, const SetupOptions& options);
// From an encoded Config, and the machine as it is now.
Result<Setup> prepare_again(const std::string& config, const SetupOptions& options);

void log_findings(const Setup& setup);
// A sentence that names the changed knobs that only a restart applies. Empty if there are none.
std::string needs_restart(const config::Settings& before, const config::Settings& after);

}  // namespace startd::daemon
