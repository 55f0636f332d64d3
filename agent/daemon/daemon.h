// The unprivileged process of `agent serve`: one event loop that joins slots, pool, local jobs and keeper.
#pragma once

#include "agent/guard/job_status.h"
#include "agent/local/running_jobs.h"
#include "agent/root/keeper/folders.h"
#include "probes/base/channel.h"
#include "probes/machine.h"

namespace startd::daemon {

// What the keeper has prepared.
struct Start {
  probes::Machine machine;
  config::Settings settings;
  Folders folders;
  std::string jobs_folder;
  launch::Enforcement enforcement = launch::Enforcement::affinity;
  bool has_root_keeper = false;
  Channel keeper;
  Fd control;                                  // listening
  std::vector<node::RunningJob> earlier_runs;  // the keeper's user started these while no daemon ran
};

// Restores the claims of an earlier daemon before it answers anyone. Returns the exit status.
Result<int> run_daemon(Start start);

}  // namespace startd::daemon
