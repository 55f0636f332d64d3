#include "agent/cli/commands.h"

#include "probes/base/log.h"

namespace startd::cli {

std::vector<Command> all_commands() {
  return {run_command(),      topology_command(), plan_command(),   eval_command(),   config_command(),
          match_command(),    cron_command(),     serve_command(),  status_command(), why_command(),
          history_command(),  metrics_command(),  doctor_command(), drain_command(),  resume_command(),
          reconfig_command(), vacate_command(),   stop_command()};
}

int usage_error(const Error& error) {
  log::error("{}", error.message);
  return kExitUsage;
}

}  // namespace startd::cli
