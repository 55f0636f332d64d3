// The first process of `agent serve`, and with its supervisors the only one that stays root.
//
// It reads the configuration, opens what only root can, and forks the daemon, again if that crashes. After
// that it answers the daemon's requests (keeper_protocol.h) and passes signals on. It reads no network.
#pragma once

#include "agent/local/running_jobs.h"
#include "agent/node/node_source.h"
#include "agent/root/keeper/folders.h"
#include "agent/root/supervisor/launcher.h"
#include "probes/host/privileges.h"
#include "probes/machine.h"

namespace startd::root {

// What the keeper has prepared.
struct DaemonStart {
  probes::Machine machine;
  config::Settings settings;
  Folders folders;
  std::string jobs_folder;
  guard::Enforcement enforcement = guard::Enforcement::affinity;
  Privileges privileges;  // the keeper's
  Channel keeper;
  Fd control;                                   // listening
  std::vector<local::RunningJob> earlier_runs;  // the keeper's user started these while no daemon ran
};

// What the children of the keeper and the supervisors run, once they have given up root.
struct Programs {
  std::function<Result<int>(DaemonStart)> daemon;
  Worker worker;
  std::function<void()> preload;  // loads a pool's libraries before the forks, so that all share one copy
};

// Returns the exit status once the daemon has stopped.
Result<int> serve(const node::NodeSource& source, const Programs& programs);

}  // namespace startd::root
